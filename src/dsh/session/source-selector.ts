import type { SourceKind } from '../../mapper/events.js';
import type { LogEvent, LogHeader, SessionRecord } from '../../transport/records.js';
import { formatUnreadableRowWarning } from '../failures.js';
import { BARRIER_TIMEOUT_MS, type TapState } from '../tap-connection.js';
import { logHasDeltas } from '../versions.js';
import type { OrderBarrier } from './order-barrier.js';
import type { SessionContext } from './session-context.js';

// dsh's event loop can block for a second or two in normal operation.
const STALL_WARNING_DELAY_MS = 3000;
const NO_DELTAS_CAUSE = 'this dsh commits text without sending its deltas to the tap';

interface SourceStatus {
  source: SourceKind;
  cause?: string;
}

interface LogTail {
  close(): void;
  /** True if a message timed out waiting for the tail, and the tail has delivered no rows since. */
  isLagging: boolean;
}

/** Selects a session's text source. In order of preference: the tap, the log tail, committed text from ACP. */
export class SourceSelector {
  #current: SourceStatus = { source: 'tap' };
  /** The epoch ms at which the session was resumed, or 0. The tail skips earlier log rows. */
  #resumedAt = 0;
  #tail: LogTail | undefined;
  #logHasDeltas: boolean | undefined;
  #deltaSupport: 'unknown' | 'probing' | 'supported' | 'unsupported' = 'unknown';
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: SessionContext,
    private readonly barrier: OrderBarrier,
  ) {}

  get current(): SourceStatus {
    return this.#current;
  }

  get isResumed(): boolean {
    return this.#resumedAt > 0;
  }

  get isTailing(): boolean {
    return this.#tail !== undefined;
  }

  markResumed(): void {
    this.#resumedAt = Date.now();
  }

  handleTapRecord(header: LogHeader, record: SessionRecord): void {
    const { mapper, tap } = this.context;
    this.#logHasDeltas = logHasDeltas(header.version);
    if (this.#deltaSupport !== 'supported') this.#detectDeltaSupport(record);
    mapper.setTapLeads(tap.state.kind === 'up' && !this.#tail);
    mapper.tap(record);
  }

  /** Call this when the session opens, and after each change of the tap's state. */
  selectSource(previousTapState?: TapState): void {
    const { mapper, tap } = this.context;
    clearTimeout(this.#timer);
    // Only the tap reports a job's exit.
    if (tap.state.kind === 'ended') mapper.cards.jobs.abandon();
    if (tap.state.kind !== 'up') {
      mapper.setTapLeads(false);
      if (this.#logHasDeltas !== false) this.#tail ??= this.#startTail();
      this.#fallBackTo(this.#tail && this.#logHasDeltas ? 'tail' : 'committed', tap.state.cause);
      return;
    }
    if (this.#deltaSupport === 'unsupported') this.#fallBackTo('committed', NO_DELTAS_CAUSE);
    else this.#setCurrent({ source: 'tap' });
    // A tap that connects late can start at a later row than the tail has reached. The delay lets the tail fill the gap.
    if (this.#tail) this.#timer = setTimeout(() => this.#stopTail(), BARRIER_TIMEOUT_MS).unref();
    else if (previousTapState?.kind === 'absent') tap.startRoundTrip(mapper.checkpoint());
  }

  /**
   * Runs `action` in the order of dsh's ACP messages, when the log has caught up with the current one or cannot.
   * @param isLogged True if the mapper has received the log's counterpart of the message.
   * @param isRoundTripSufficient True if a completed round trip on the tap also proves that the log has caught up.
   */
  runAfterLog(
    isLogged: () => boolean,
    action: (hasCaughtUp: boolean) => void,
    isRoundTripSufficient: () => boolean = () => true,
  ): void {
    const { tap } = this.context;
    const isRoundTripComplete = isLogged() ? isLogged : tap.startRoundTrip();
    const hasCaughtUp = (): boolean =>
      isLogged() || (isRoundTripComplete() && !this.#tail && isRoundTripSufficient());
    const canCatchUp = (): boolean => tap.state.kind === 'up' || this.#tail?.isLagging === false;
    this.barrier.enqueue(
      (hasTimedOut) => {
        if (hasTimedOut) this.#handleBarrierTimeout();
        action(hasCaughtUp());
      },
      () => hasCaughtUp() || !canCatchUp(),
    );
  }

  close(): void {
    clearTimeout(this.#timer);
    this.context.mapper.cards.jobs.abandon();
    this.#tail?.close();
    this.#tail = undefined;
  }

  /** Later messages do not wait for the tail until it delivers rows again. */
  #handleBarrierTimeout(): void {
    this.context.mapper.setTapLeads(false);
    if (!this.#tail) return;
    this.#tail.isLagging = true;
    if (this.#logHasDeltas === undefined) this.selectSource();
  }

  /** A complete step with text and without a delta indicates an incompatible dsh upgrade. */
  #detectDeltaSupport(record: SessionRecord): void {
    const previousSupport = this.#deltaSupport;
    const event = record[0] === 'event' ? record[2] : undefined;
    if (record[0] === 'text' || record[0] === 'thought' || record[0] === 'shed')
      this.#deltaSupport = 'supported';
    else if (event?.type === 'step/start' && previousSupport === 'unknown') this.#deltaSupport = 'probing';
    else if (event?.type === 'assistant/message' && previousSupport === 'probing') {
      const blocks = (event.data as { message?: { content?: { text?: string }[] } } | undefined)?.message
        ?.content;
      if (Array.isArray(blocks) && blocks.some((block) => block?.text)) this.#deltaSupport = 'unsupported';
    }
    if ((previousSupport === 'unsupported') !== (this.#deltaSupport === 'unsupported')) this.selectSource();
  }

  #fallBackTo(source: SourceKind, cause: string): void {
    const { tap, warn } = this.context;
    this.#setCurrent({ source, cause });
    // The warning waits for the log's header, which determines whether the source is `tail` or `committed`.
    if (this.#logHasDeltas === undefined && this.#tail?.isLagging === false) return;
    const effect =
      source === 'tail' ? "Text streams from dsh's log, about 200 ms late" : 'Text arrives in whole blocks';
    const remedy = tap.state.kind === 'up' ? 'Upgrade hnx-tap' : 'Run `hnx-tap doctor`';
    const printWarning = (): void =>
      warn(`${cause}. ${effect} (source: ${source}). ${remedy} to stream from the tap.`);
    if (tap.state.kind === 'stalled') this.#timer = setTimeout(printWarning, STALL_WARNING_DELAY_MS).unref();
    else printWarning();
  }

  #setCurrent(status: SourceStatus): void {
    if (status.source === this.#current.source && status.cause === this.#current.cause) return;
    this.#current = status;
    this.context.emit({ type: 'source', ...status });
  }

  #startTail(): LogTail {
    const { id: sessionId, cwd, dsh, mapper, warn } = this.context;
    const tail: LogTail = {
      close: () => void pendingReader.then((reader) => reader.close()),
      isLagging: false,
    };
    const pendingReader = import('../../session-log/index.js').then(({ getDshHome, tailSessionLog }) =>
      tailSessionLog(
        { dshHome: getDshHome(dsh.settings.env), sessionId, cwd },
        {
          onHeader: ({ version }) => {
            this.#logHasDeltas = logHasDeltas(version);
            // ACP delivers the commits of a log without deltas sooner than the tail does.
            if (!this.#logHasDeltas) this.#stopTail();
            this.selectSource();
          },
          onEvents: (events) => {
            if (this.#tail !== tail) return;
            tail.isLagging = false;
            for (const event of events) this.#handleTailEvent(event);
            this.barrier.processQueue();
          },
          onGap: (message) => {
            warn(message);
            // The queued ACP messages have the text of the lost rows, so they must not wait for the tail.
            tail.isLagging = true;
            this.barrier.processQueue();
          },
        },
      ),
    );
    mapper.setTailing(true);
    return tail;
  }

  #handleTailEvent(event: LogEvent): void {
    const { id, mapper, warn } = this.context;
    try {
      if (event.time >= this.#resumedAt) mapper.tail(event);
    } catch {
      warn(formatUnreadableRowWarning(id, event));
    }
  }

  #stopTail(): void {
    this.#tail?.close();
    this.#tail = undefined;
    this.context.mapper.setTailing(false);
    this.barrier.processQueue();
  }
}
