import { getToolCallContent } from './acp-tool-calls.js';
import type { AcpUpdate, SessionEvent, ToolCall, ToolKind } from './events.js';
import { getOutputTail } from './output-tail.js';
import { SHELL_TOOLS } from './tool-presentation.js';

/** Each update resends the complete text of a tool call, so its length is limited. */
const MAX_TEXT_CHARS = 8000;
const ESCAPE = '\x1b';
/**
 * Matches the start of an escape sequence other than a colour or cursor sequence, such as one that sets the clipboard.
 */
// biome-ignore lint/suspicious/noControlCharactersInRegex: the pattern must match control characters.
const UNSAFE_SEQUENCE = /\x1b(?![[(])|[\x80-\x9f]/g;

/**
 * The kinds of dsh's tools, for a call whose arguments the model still generates. agent-shell reads `kind` only from a
 * call's first update, so the first update of any other tool waits for the tool's view.
 */
const ANNOUNCED_KINDS: Record<string, ToolKind> = {
  apply_patch: 'edit',
  bash: 'execute',
  edit: 'edit',
  exit_plan_mode: 'other',
  glob: 'search',
  grep: 'search',
  pwsh: 'execute',
  read: 'read',
  run_code: 'execute',
  subagent: 'other',
  web_fetch: 'fetch',
  web_search: 'search',
  write: 'edit',
};

type OutputState = TerminalSanitizer | { call: ToolCall; text: string };

/** Replaces unsafe escape sequences in the chunks of one command's output. */
export class TerminalSanitizer {
  isEmpty = true;
  /** A trailing ESC of the previous chunk, buffered until the next character shows whether it is safe. */
  #pendingEscape = '';

  add(text: string): string {
    const combinedText = this.#pendingEscape + text;
    this.isEmpty = false;
    this.#pendingEscape = combinedText.endsWith(ESCAPE) ? ESCAPE : '';
    return (this.#pendingEscape ? combinedText.slice(0, -1) : combinedText)
      .replace(UNSAFE_SEQUENCE, '␛')
      .toWellFormed();
  }
}

const createOutputMeta = (sanitizer: TerminalSanitizer, id: string, text: string): object => ({
  terminal_output: { terminal_id: id, data: sanitizer.add(text) },
});

const createToolCallUpdate = (toolCallId: string, fields: object): AcpUpdate => ({
  sessionUpdate: 'tool_call_update',
  toolCallId,
  ...fields,
});

/** Renders command output for one client: as a terminal if `hasTerminals`, and otherwise as the tool call's text. */
export class CommandOutputRenderer {
  /** By the id of each open tool call. */
  readonly #states = new Map<string, OutputState>();
  readonly #deferredCallIds = new Set<string>();

  constructor(
    private readonly hasTerminals: boolean,
    private readonly cwd: string | undefined,
  ) {}

  /** Returns the updates for `event`, which replace the default update from `render`. */
  getUpdates(event: SessionEvent, render: () => AcpUpdate | undefined): AcpUpdate[] {
    if (event.type === 'tool_output') return this.#renderOutput(event.callId, event.text);
    const call = 'call' in event ? event.call : undefined;
    const isAnnouncement = call?.status === 'pending' && call.input === undefined && call.kind === 'other';
    if (isAnnouncement && this.#mustDefer(call)) {
      this.#deferredCallIds.add(call.id);
      return [];
    }
    if (call) this.#deferredCallIds.delete(call.id);
    const update = render();
    if (!update || !call) return update ? [update] : [];
    const isFinished = event.type !== 'tool_call' && call.background !== 'running';
    const state = this.#getState(call, update);
    if (isFinished) this.#states.delete(call.id);
    else this.#states.set(call.id, state);
    if (state instanceof TerminalSanitizer) return this.#renderTerminal(state, call, update, isFinished);
    const kind = isAnnouncement ? ANNOUNCED_KINDS[call.name] : call.kind;
    // Zed displays no text content for the kind `execute`.
    if (this.hasTerminals && kind === 'execute') return [{ ...update, kind: 'other' }];
    return [isAnnouncement ? { ...update, kind } : update];
  }

  /** True if the first update of `call` must wait for its arguments. */
  #mustDefer({ name }: ToolCall): boolean {
    // Clients list calls in the order of their first updates, so a call cannot precede an earlier, deferred one.
    if (this.#deferredCallIds.size > 0 || !Object.hasOwn(ANNOUNCED_KINDS, name)) return true;
    // Zed creates a terminal only from a call's first update, and uses its title.
    return this.hasTerminals && SHELL_TOOLS.includes(name);
  }

  #getState(call: ToolCall, { sessionUpdate }: AcpUpdate): OutputState {
    const existingState = this.#states.get(call.id);
    if (existingState instanceof TerminalSanitizer) return existingState;
    if (this.hasTerminals && call.kind === 'execute' && sessionUpdate === 'tool_call')
      return new TerminalSanitizer();
    return { call, text: call.output ?? existingState?.text ?? '' };
  }

  #renderTerminal(
    sanitizer: TerminalSanitizer,
    call: ToolCall,
    update: AcpUpdate,
    isFinished: boolean,
  ): AcpUpdate[] {
    const { id, output, exitCode = null, signal = null } = call;
    const terminal = call.status === 'pending' ? [] : [{ type: 'terminal', terminalId: id }];
    const baseUpdate = {
      ...update,
      content: [...getToolCallContent({ ...call, output: undefined }), ...terminal],
    };
    const meta = {
      ...(output && sanitizer.isEmpty && createOutputMeta(sanitizer, id, output)),
      ...(isFinished && { terminal_exit: { terminal_id: id, exit_code: exitCode, signal } }),
    };
    const hasMeta = Object.keys(meta).length > 0;
    const addMeta = (extraMeta: object): AcpUpdate => ({
      ...baseUpdate,
      _meta: { ...(update._meta as object), ...extraMeta },
    });
    if (update.sessionUpdate !== 'tool_call') return [hasMeta ? addMeta(meta) : baseUpdate];
    const initialUpdate = addMeta({ terminal_info: { terminal_id: id, cwd: call.cwd ?? this.cwd } });
    return hasMeta ? [initialUpdate, createToolCallUpdate(id, { _meta: meta })] : [initialUpdate];
  }

  #renderOutput(id: string, text: string): AcpUpdate[] {
    const state = this.#states.get(id);
    if (!state) return [];
    if (state instanceof TerminalSanitizer)
      return [createToolCallUpdate(id, { _meta: createOutputMeta(state, id, text) })];
    state.text = getOutputTail(state.text + text, MAX_TEXT_CHARS);
    return [createToolCallUpdate(id, { content: getToolCallContent({ ...state.call, output: state.text }) })];
  }
}
