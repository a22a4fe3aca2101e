import type { LogHeader, SessionRecord } from '../transport/records.js';
import type { Emit, SessionEvent, ToolCall } from './events.js';
import type { KnownEvent } from './log-data.js';
import { SessionMapper } from './session-mapper.js';
import { getStringArgument, getTextContent } from './tool-presentation.js';

/** Tools that start subagents with prompts that are not among their arguments. */
const ORCHESTRATING_TOOLS = ['workflow', 'claw_run'];

/** Maps a child session, and emits its events to the parent inside `subagent` events. */
export class Subagent {
  readonly mapper: SessionMapper;
  /** The parent's calls that were running when the child appeared. At most one of them started it. */
  readonly #candidates: ToolCall[];
  /** The `description` of the call that created the child, from the child's own log. */
  #descriptorLabel: string | undefined;
  /** The text blocks of the child's first message. */
  #messageTexts: string[] | undefined;
  /** Events are buffered until the search for the call has ended. `call` is unset if it found none. */
  #origin: { state: 'pending'; events: SessionEvent[] } | { state: 'resolved'; call?: ToolCall } = {
    state: 'pending',
    events: [],
  };
  #isInTurn = false;

  constructor(
    readonly header: LogHeader,
    private readonly parent: SessionMapper,
    private readonly emitToParent: Emit,
  ) {
    this.#candidates = parent.cards.running;
    const options = { cwd: header.cwd ?? '', idPrefix: `${header.id}-${header.createdAt}-` };
    this.mapper = new SessionMapper({
      ...options,
      role: 'subagent',
      emit: this.emit,
      onUnreadable: parent.onUnreadable,
    });
  }

  get isInTurn(): boolean {
    return this.#isInTurn;
  }

  /** True while the subagent's turn or one of its background jobs runs. */
  get isWorking(): boolean {
    return this.#isInTurn || this.mapper.cards.jobs.running.length > 0;
  }

  /** The task description, and since dsh 0.4 the name: `Review the tests (agent-1)`. */
  get title(): string {
    const input = this.#origin.state === 'resolved' ? this.#origin.call?.input : undefined;
    const label = this.#label || getStringArgument(input, 'description') || 'Subagent';
    const name = this.parent.subagentCatalog.get(this.header.id)?.name ?? getStringArgument(input, 'agent');
    return name && name !== label ? `${label} (${name})` : label;
  }

  get #label(): string | undefined {
    return this.parent.subagentCatalog.get(this.header.id)?.label ?? this.#descriptorLabel;
  }

  tap(record: SessionRecord): void {
    if (this.#origin.state === 'pending' && record[0] === 'event') {
      const { type, data } = record[2] as KnownEvent;
      if (type === 'subagent/descriptor') this.#descriptorLabel = getStringArgument(data, 'label');
      if (type === 'user/message' && Array.isArray(data?.content)) {
        this.#messageTexts ??= data.content.map((block) => getTextContent([block]));
        this.#resolveOrigin();
      }
    }
    this.mapper.tap(record);
  }

  /** Ends the child's open turn, tool calls and jobs with `error`, when no more records can arrive. */
  abandon(error: string): void {
    this.#setOrigin(undefined);
    this.mapper.abandonTurn(0, error);
    this.mapper.cards.jobs.abandon();
    if (this.#isInTurn) this.emit({ type: 'turn_end', reason: 'error', error });
  }

  readonly emit = (event: SessionEvent): void => {
    if (event.type === 'turn_start' || event.type === 'turn_end')
      this.#isInTurn = event.type === 'turn_start';
    if (this.#origin.state === 'resolved') {
      const callId = this.#origin.call?.id;
      this.emitToParent({ type: 'subagent', sessionId: this.header.id, callId, title: this.title, event });
      return;
    }
    this.#origin.events.push(event);
    // These two event types precede the child's first message and its catalog row.
    if (event.type !== 'turn_start' && event.type !== 'mode') this.#resolveOrigin();
  };

  /** Returns the candidates that may have started the child, according to the most specific evidence available. */
  #findMatchingCalls(): ToolCall[] {
    const { callId, name } = this.parent.subagentCatalog.get(this.header.id) ?? {};
    if (callId !== undefined) return this.#candidates.filter(({ id }) => id === callId);
    const label = this.#label;
    const hasSameText = ({ input }: ToolCall): boolean => {
      // `message` is the argument of `send_message`, which resumes a child.
      const text = getStringArgument(input, 'prompt') ?? getStringArgument(input, 'message');
      return Boolean(text && this.#messageTexts?.includes(text));
    };
    const withSameLabel = this.#candidates.filter(
      ({ input }) =>
        label !== undefined &&
        getStringArgument(input, 'prompt') !== undefined &&
        getStringArgument(input, 'description') === label &&
        (name === undefined || (getStringArgument(input, 'name') ?? name) === name),
    );
    const rankedMatches = [
      withSameLabel.filter(hasSameText),
      withSameLabel,
      this.#candidates.filter(hasSameText),
      this.#candidates.filter((call) => ORCHESTRATING_TOOLS.includes(call.name)),
    ];
    return rankedMatches.find((calls) => calls.length > 0) ?? [];
  }

  readonly #resolveOrigin = (): void => {
    const { subagentCatalog, cards } = this.parent;
    const matches = this.#findMatchingCalls();
    // A `continuable` child's call returns when the child has started, and its result names the child. Any other call
    // ends after its child.
    const isResultExpected = (): boolean =>
      subagentCatalog.get(this.header.id)?.mode === 'continuable' &&
      cards.running.some(
        ({ id, input }) => getStringArgument(input, 'prompt') && matches.some((call) => call.id === id),
      );
    if (matches.length > 1 && isResultExpected()) subagentCatalog.resultListeners.add(this.#resolveOrigin);
    else this.#setOrigin(matches.length === 1 ? matches[0] : undefined);
  };

  #setOrigin(call: ToolCall | undefined): void {
    if (this.#origin.state === 'resolved') return;
    const { events } = this.#origin;
    this.#origin = { state: 'resolved', call };
    this.parent.subagentCatalog.resultListeners.delete(this.#resolveOrigin);
    for (const event of events) this.emit(event);
  }
}
