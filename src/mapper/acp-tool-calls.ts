import { escapeInvisible, toVisibleSymbol } from './escape.js';
import type { FileDiff, SessionEvent, ToolCall } from './events.js';
import { getApprovalWarning } from './file-changes.js';

const MAX_PROGRESS_CHARS = 2000;

export const createTextContent = (text: string): object => ({
  type: 'content',
  content: { type: 'text', text },
});

/** Editors render tool call content as Markdown. The fence is longer than any run of backticks in `text`. */
export function toCodeBlock(text: string): string {
  let longestFenceLength = 2;
  for (const [run] of text.matchAll(/`{3,}/g)) longestFenceLength = Math.max(longestFenceLength, run.length);
  const fence = '`'.repeat(longestFenceLength + 1);
  return `${fence}\n${text}${text.endsWith('\n') ? '' : '\n'}${fence}`;
}

/** Escapes `text` so that it cannot produce a Markdown link, image, tag or block. */
export const escapeMarkdown = (text: string): string =>
  text.replace(/\s+/g, ' ').replace(/[\\`*_~[\]<&]/g, '\\$&');

const BACKGROUND_DESCRIPTIONS = {
  running: 'It continues in the background.',
  ended: undefined,
  lost: 'It was still running when dsh last reported its status, and has no exit code.',
};

function formatExitStatus({ exitCode, signal }: ToolCall): string | undefined {
  if (signal) return `Terminated by ${signal}`;
  return exitCode ? `Exit code ${exitCode}` : undefined;
}

/** An ACP v1 diff cannot express a deletion or a move, so a sentence precedes it. */
function getDiffContent({ path, oldText, newText, operation, movedFrom, note }: FileDiff): object[] {
  const isDeletion = operation === 'delete';
  const replacement = operation === 'overwrite' ? ', which it overwrites' : '';
  const sentences = [
    isDeletion && `Deletes ${path}.`,
    movedFrom && `Moves ${movedFrom} to ${path}${replacement}.`,
    note && (isDeletion || movedFrom ? note : `${path}: ${note}`),
  ].filter(Boolean);
  return [
    ...(sentences.length > 0 ? [createTextContent(escapeMarkdown(sentences.join(' ')))] : []),
    { type: 'diff', path, oldText, newText, ...(isDeletion && { _meta: { hnx: { deleted: true } } }) },
  ];
}

export function getToolCallContent(call: ToolCall): object[] {
  const { detail, diffs, output, cwd, locations, background, attachments = [] } = call;
  const directory = cwd && !locations ? `In ${escapeMarkdown(cwd)}` : undefined;
  // The output of a completed edit only summarizes its diff.
  const outputBlock = output && !(diffs && call.status === 'completed') ? toCodeBlock(output) : undefined;
  return [
    ...[
      detail,
      directory,
      outputBlock,
      background && BACKGROUND_DESCRIPTIONS[background],
      formatExitStatus(call),
    ].flatMap((text) => (text ? createTextContent(text) : [])),
    ...(diffs ?? []).flatMap(getDiffContent),
    ...attachments.map((content) => ({ type: 'content', content })),
  ];
}

/** The fields of ACP's `ToolCall` and `ToolCallUpdate`. */
export function getToolCallFields(call: ToolCall): { toolCallId: string; title: string; content: object[] } {
  const { id, name, kind, locations, input, output, exitCode, signal } = call;
  const status = call.background === 'running' ? 'in_progress' : call.status;
  const rawOutput = exitCode === undefined && !signal ? undefined : { output, exitCode, signal };
  // Bidirectional control characters could make a command look like a different one.
  const title = call.title.replace(/\p{Bidi_Control}/gu, toVisibleSymbol);
  const fields = { toolCallId: id, name, title, kind, status, locations, rawInput: input, rawOutput };
  return { ...fields, content: getToolCallContent(call) };
}

function escapeInvisibleDeep<Value>(value: Value): Value {
  if (typeof value === 'string') return escapeInvisible(value) as Value;
  if (Array.isArray(value)) return value.map(escapeInvisibleDeep) as Value;
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(escapeInvisibleDeep)) as Value;
}

/**
 * The `toolCall` of a permission request: `reason` and the call's content, with invisible characters escaped.
 *
 * CodeCompanion displays a diff only if it is the first block, and then displays no other block. A diff is therefore
 * first unless that would hide a warning, a note or another file.
 */
export function getApprovalFields(
  call: ToolCall,
  reason: string | undefined,
): ReturnType<typeof getToolCallFields> {
  // `id` and `locations` stay unescaped, because the editor uses them to find the call and to open files.
  const fields = getToolCallFields({
    ...escapeInvisibleDeep(call),
    id: call.id,
    locations: call.locations,
    status: 'pending',
  });
  const warning = getApprovalWarning(call);
  const preamble = [reason && escapeMarkdown(escapeInvisible(reason)), warning];
  const content = [...preamble.flatMap((text) => (text ? createTextContent(text) : [])), ...fields.content];
  if (!warning && call.diffs?.flatMap(getDiffContent).length === 1)
    content.unshift(
      ...content.splice(
        content.findIndex((block) => 'path' in block),
        1,
      ),
    );
  return { ...fields, content };
}

/** The recent activity of the subagents of one tool call. Each update resends it, so its length is limited. */
export class SubagentProgress {
  #lines = '';
  /** An approved call emits `tool_call` again, and must be listed only once. */
  readonly #listedCallIds = new Set<string>();
  readonly #pendingTexts = new Map<string, string>();

  /** Returns true if `content` should be sent again, which is at each step and not at each token. */
  add(event: SessionEvent): boolean {
    if (event.type === 'subagent') return this.add(event.event);
    if (event.type === 'text')
      this.#pendingTexts.set(event.id, (this.#pendingTexts.get(event.id) ?? '') + event.text);
    if (event.type === 'retract') for (const id of event.ids) this.#pendingTexts.delete(id);
    if (event.type === 'tool_result') this.#listedCallIds.delete(event.call.id);
    const isNewCall =
      event.type === 'tool_call' &&
      event.call.status === 'in_progress' &&
      !this.#listedCallIds.has(event.call.id);
    if (isNewCall) this.#listedCallIds.add(event.call.id);
    if (!isNewCall && event.type !== 'turn_end') return false;
    const lines = [...this.#pendingTexts.values(), ...(isNewCall ? [`→ ${event.call.title}`] : [])];
    this.#pendingTexts.clear();
    this.#lines = [this.#lines, ...lines]
      .filter(Boolean)
      .join('\n')
      .slice(-MAX_PROGRESS_CHARS)
      .toWellFormed();
    return lines.length > 0;
  }

  get content(): object[] {
    return this.#lines ? [createTextContent(toCodeBlock(this.#lines))] : [];
  }
}
