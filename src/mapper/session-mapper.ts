import { toChunkRowRecord } from '../transport/chunks.js';
import { normalizeNestedCall } from '../transport/nested-calls.js';
import type { HistoryRow, LogEvent, SessionRecord, ToolView } from '../transport/records.js';
import { parseAcpUpdate } from './acp-update-parser.js';
import { DirectoryTracker } from './directory-tracker.js';
import type { AcpUpdate, Emit, SessionEvent, ToolCall } from './events.js';
import {
  getMessageBlocks,
  getStopReason,
  getToolOutcome,
  getTurnError,
  type KnownEvent,
} from './log-data.js';
import { LogEventMapper } from './log-event-mapper.js';
import { Reconciler } from './reconciler.js';
import { RecordSequencer } from './record-sequencer.js';
import { SubagentCatalog } from './subagent-catalog.js';
import { ToolCallTracker } from './tool-call-tracker.js';
import { parseArguments } from './tool-presentation.js';

export interface MapperOptions {
  emit: Emit;
  /** Relative paths are resolved against it. */
  cwd: string;
  /** The prefix of each block id. Two mappers for one client need different prefixes. */
  idPrefix: string;
  /** Only `live` expects updates from dsh's ACP server. `history` emits only committed content. */
  role?: 'live' | 'subagent' | 'history';
  onUnreadable?: SessionMapper['onUnreadable'];
  onUserMessage?: SessionMapper['onUserMessage'];
}

/** Merges one session's tap records, log rows and ACP updates into one stream of typed events. */
export class SessionMapper {
  readonly cards: ToolCallTracker;
  readonly subagentCatalog = new SubagentCatalog();
  /**
   * The state of the latest turn with a user message. `settled` means that the agent is idle after that turn, with no
   * goal or plan to continue. `beginPrompt` resets it to `unseen`.
   */
  userTurn: 'unseen' | 'open' | 'ended' | 'settled' = 'unseen';
  /** True if the tap delivers all preceding records before each call of `wire`. */
  tapLeads = false;
  /** Called for each event that is skipped because its shape is unknown. */
  onUnreadable: (event: { type: string }) => void;
  /** Called with dsh's id of each user message when the model receives it, and of each command. */
  onUserMessage: (id: string) => void;
  readonly #emit: Emit;
  readonly #role: NonNullable<MapperOptions['role']>;
  readonly #sequencer = new RecordSequencer((record, isAfterGap) => {
    try {
      this.#handleRecord(record, isAfterGap);
    } catch {
      this.#handleUnreadable(record[0] === 'event' ? record[2].type : record[0]);
    }
  });
  readonly #reconciler: Reconciler;
  readonly #logEventMapper: LogEventMapper;
  readonly #directoryTracker = new DirectoryTracker();
  /** True if no delta of the current attempt is missing, so that the next delta continues the emitted text. */
  #hasAllDeltas = false;
  /** A turn that started before this epoch ms is stale: its prompt already has a response. */
  #abandonedAt = 0;
  #isStale = false;
  readonly #approvalReasons = new Map<string, string>();
  readonly #callIdsByApprovalId = new Map<string | undefined, string>();

  constructor({ emit, cwd, idPrefix, role = 'live', onUnreadable, onUserMessage }: MapperOptions) {
    let idCount = 0;
    const createId = (): string => `${idPrefix}${++idCount}`;
    this.#emit = emit;
    this.#role = role;
    this.onUnreadable = onUnreadable ?? (() => {});
    this.onUserMessage = onUserMessage ?? (() => {});
    this.cards = new ToolCallTracker((event) => {
      emit(event);
      if (event.type === 'tool_result') this.subagentCatalog.handleResult(event.call);
    }, cwd);
    this.#reconciler = new Reconciler(emit, createId);
    this.#logEventMapper = new LogEventMapper(role === 'history', createId);
  }

  tap(record: SessionRecord): void {
    this.#sequencer.addTapRecord(record);
  }

  /** Adds a row from the tail of the session's log. */
  tail(event: LogEvent): void {
    this.#sequencer.addTailRecord(toChunkRowRecord(0, event) ?? ['event', 0, event]);
  }

  /** While `isTailing` is true, tap records that are ahead of the tail wait for it. */
  setTailing(isTailing: boolean): void {
    this.#sequencer.setTailing(isTailing);
  }

  setTapLeads(tapLeads: boolean): void {
    this.tapLeads = tapLeads;
  }

  /** Call this before sending a prompt to dsh. */
  beginPrompt(): void {
    this.userTurn = 'unseen';
  }

  /** Adds an update from dsh's ACP server. Only the content that the log has not delivered yet is emitted. */
  wire(update: AcpUpdate, fields?: object): void {
    const parsedUpdate = parseAcpUpdate(update);
    let baseUpdate: AcpUpdate = update;
    if (parsedUpdate?.kind === 'block') {
      const messageId = this.#reconciler.addAcpBlock(parsedUpdate.block, this.tapLeads && this.#hasAllDeltas);
      baseUpdate = { sessionUpdate: update.sessionUpdate, messageId, content: { type: 'text', text: '' } };
    } else if (parsedUpdate) {
      if (parsedUpdate.kind === 'call') this.cards.start('wire', parsedUpdate.callId, parsedUpdate);
      if (parsedUpdate.outcome) this.cards.finish('wire', parsedUpdate.callId, parsedUpdate.outcome);
      baseUpdate = { sessionUpdate: 'tool_call_update', toolCallId: this.cards.idOf(parsedUpdate.callId) };
    }
    if (!parsedUpdate || parsedUpdate.extra || fields)
      this.#emit({ type: 'update', update: { ...baseUpdate, ...parsedUpdate?.extra }, fields });
  }

  /** True if calling `wire(update)` now would preserve the order of the log. */
  isReadyFor(update: AcpUpdate): boolean {
    const parsedUpdate = parseAcpUpdate(update);
    if (!parsedUpdate) return true;
    return parsedUpdate.kind === 'block'
      ? this.#reconciler.isLogged(parsedUpdate.block)
      : this.cards.knows(parsedUpdate.callId, parsedUpdate.kind);
  }

  /** Returns a function to call when a tap that connected late has caught up with this point. */
  checkpoint(): () => void {
    return this.#reconciler.markSyncPoint();
  }

  /** Returns the tool call of a permission request, and dsh's reason for the request. */
  approval(callId: string): { call?: ToolCall; reason?: string } {
    return { call: this.cards.get(callId), reason: this.#approvalReasons.get(callId) };
  }

  /**
   * Ends the turn when the log lags or is unavailable. ACP has delivered all committed text by then, so the rest is
   * retracted. Later log events of turns that started before `now` are suppressed.
   */
  abandonTurn(now: number, reason: string): void {
    this.#abandonedAt = now;
    this.#isStale = true;
    this.#closeTurn(reason);
  }

  #closeTurn(reason: string): void {
    if (this.userTurn === 'open') this.userTurn = 'ended';
    this.#discardAttempt(reason);
    this.cards.abandon('all', reason);
    this.#approvalReasons.clear();
    this.#callIdsByApprovalId.clear();
  }

  #handleUnreadable(type: string): void {
    this.#hasAllDeltas = false;
    this.onUnreadable({ type });
  }

  #discardAttempt(reason: string): void {
    this.#hasAllDeltas = false;
    this.#reconciler.discardAttempt(reason);
    this.cards.abandon('unstarted', reason);
  }

  #handleRecord(record: SessionRecord, isAfterGap: boolean): void {
    if (isAfterGap || record[0] === 'shed') this.#hasAllDeltas = false;
    if (record[0] === 'event') this.#handleLogEvent(normalizeNestedCall(record[2]), record[3]);
    else if (record[0] === 'notice') this.#emit({ type: 'notice', text: record[2] });
    else if (record[0] === 'output') this.cards.jobs.output(record[2], record[3], record[4]);
    else if (record[0] === 'unreadable') this.#handleUnreadable(record[2]);
    else if (this.#isStale || this.#role === 'history') return;
    else if (record[0] === 'settled' && this.userTurn === 'ended') this.userTurn = 'settled';
    else if (record[0] === 'approval') this.#approvalReasons.set(record[2], record[3]);
    else if (record[0] === 'text' || record[0] === 'thought') {
      if (this.#hasAllDeltas) this.#reconciler.addDelta(record[0], record[2], record[3]);
    } else if (record[0] === 'call') this.cards.announce(record[2], record[3]);
    else if (record[0] === 'start') this.#startAttempt();
    // The commit precedes the end frame, so a block that is still open was discarded.
    else if (record[0] === 'end') this.#reconciler.discardAttempt('the attempt was abandoned');
  }

  #startAttempt(): void {
    this.#discardAttempt('the attempt failed');
    this.#hasAllDeltas = true;
  }

  #handleLogEvent(event: LogEvent, view: ToolView | undefined): void {
    if (event.type === 'turn/start') {
      this.#isStale = event.time < this.#abandonedAt;
      if (this.userTurn === 'settled') this.userTurn = 'ended';
      if (!this.#isStale) this.#emit({ type: 'turn_start' });
    } else if (event.type === 'step/start' || event.type === 'llm/retry-started') this.#startAttempt();
    else if (event.type === 'assistant/attempt') this.#discardAttempt('the attempt failed');
    // A row that replaces history is not new output.
    else if (event.data && typeof event.surfaceOp !== 'object') {
      if (event.time > this.#abandonedAt && event.type.startsWith('command/')) this.#isStale = false;
      this.#handleDataEvent(event as KnownEvent, view);
    }
  }

  #handleDataEvent(event: KnownEvent, view: ToolView | undefined): void {
    const { type, data } = event;
    const { folders: directories } = this.cards;
    directories.current = this.#directoryTracker.readDirectory(event) ?? directories.current;
    if (type === 'assistant/message') {
      this.#hasAllDeltas = false;
      this.#reconciler.commitAttempt(getMessageBlocks(data), this.#role === 'live');
    } else if (type === 'assistant/chunk' && data.chunk.reason?.kind === 'error') {
      // rc.8 has no event for a failed attempt, and may start the next one with no marker.
      this.#startAttempt();
    } else if (type === 'tool/call') {
      const details = { name: data.name, input: parseArguments(data.arguments), view };
      this.cards.start('log', data.callId, this.#isStale ? undefined : details);
    } else if (type === 'tool/result') {
      this.cards.finish('log', data.message.source.callId, getToolOutcome(data), view);
    } else if (type === 'subagent/catalog') this.subagentCatalog.add(data);
    else if (type === 'sandbox/mode') this.cards.sandboxMode = data.mode;
    else if (type === 'job/settled') this.cards.jobs.settle(data);
    else if (type === 'user/message' && data.id && data.source?.kind === 'user') this.onUserMessage(data.id);
    else if (type === 'command/run' && data.commandId) this.onUserMessage(data.commandId);
    if (this.#isStale) return;
    if (type === 'user/message') {
      if (data.source?.kind === 'user') this.userTurn = 'open';
    } else if (type === 'approval/asked' && data.callId) {
      if (data.reason) this.#approvalReasons.set(data.callId, data.reason);
      this.#callIdsByApprovalId.set(data.id, data.callId);
      this.cards.setStatus(data.callId, 'pending');
    } else if (type === 'approval/decided' && data.outcome === 'allowed-once') {
      this.cards.setStatus(this.#callIdsByApprovalId.get(data.id) ?? '', 'in_progress');
    } else if (type === 'job/registered' && data.toolCall) {
      const call = this.cards.get(data.toolCall.callId);
      if (call) this.cards.jobs.register(data.jobId, call.id);
      this.cards.setStatus(data.toolCall.callId, 'in_progress');
    } else if (type === 'turn/end') {
      const error = getTurnError(data);
      this.#closeTurn(error ?? 'the turn ended');
      this.#emit({ type: 'turn_end', reason: getStopReason(data), ...(error && { error }) });
    }
    for (const sessionEvent of this.#logEventMapper.mapEvent(event)) this.#emit(sessionEvent);
  }
}

interface HistoryOptions extends Omit<MapperOptions, 'emit' | 'role'> {
  onUnreadable(row: { type: string }): void;
  /** For an open session, the calls whose jobs are still running. All other jobs ended with their dsh process. */
  runningJobs?: ToolCall[];
}

/** Maps the log of a stored session to events: user messages, committed text and thoughts, tool calls and plans. */
export function mapHistory(
  rows: Iterable<HistoryRow>,
  { runningJobs, ...options }: HistoryOptions,
): SessionEvent[] {
  const events: SessionEvent[] = [];
  const mapper = new SessionMapper({ ...options, role: 'history', emit: (event) => events.push(event) });
  for (const [event, view] of rows) mapper.tap(['event', 0, event, view]);
  mapper.abandonTurn(0, 'the turn was interrupted');
  mapper.cards.jobs.abandon(runningJobs);
  return events;
}
