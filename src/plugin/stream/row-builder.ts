import { tryOrUndefined } from '../../os/try.js';
import { normalizeNestedCall } from '../../transport/nested-calls.js';
import type { HistoryRow, LogEvent, ToolView } from '../../transport/records.js';
import type { Context, Session, Tool } from '../dsh.js';
import type { FileSemantics } from '../files/file-semantics.js';
import { completeViewFromDisk } from '../files/tool-view.js';
import { findTool, getContextWindow, getWorkingDirectory, unwrapToolResult } from '../versions.js';

/** Events whose data is large and never rendered: prompts, tool schemas and copies of messages. */
const OMITTED_DATA_TYPES = new Set([
  'agent/inbox/spliced',
  'assistant/attempt',
  'request/header',
  'session/title-llm-request',
  'system/message',
]);

const VIEW_FIELDS = [
  'card',
  'title',
  'kind',
  'description',
  'directory',
  'locations',
  'diffs',
  'content',
  'output',
  'exitCode',
  'signal',
] as const;

type EventData = Record<string, unknown>;

interface ToolCall {
  name: string;
  args: unknown;
}

interface ResultMessage {
  source: { callId: string };
  content: { type: string }[];
}

const omitKey = (key: string, { [key]: _, ...rest }: EventData): EventData => rest;

/** Copies the known fields of `view` through JSON. A user's tool can return any value. */
function sanitizeView(view: ToolView | undefined): ToolView | undefined {
  if (!view) return undefined;
  return JSON.parse(JSON.stringify(Object.fromEntries(VIEW_FIELDS.map((field) => [field, view[field]]))));
}

/** Replaces a title that does not describe the call. */
function completeTitle({ name, args }: ToolCall, view: ToolView | undefined): ToolView | undefined {
  const { code, description, prompt } = (args ?? {}) as EventData;
  if (typeof description !== 'string') return view;
  // dsh's title is the model's description. An approval has to show what runs, as it does for a command.
  if (name === 'run_code' && typeof code === 'string')
    return { card: 'generic', kind: 'execute', title: code, description };
  // The delegation tools have no view, so parallel calls would all have the tool's name as their title.
  return (
    view ?? (typeof prompt === 'string' ? { card: 'generic', title: `${name} ${description}` } : undefined)
  );
}

/** Converts one session's events to rows for the tap: removes unused data, and adds each tool's view. */
export class RowBuilder {
  readonly #calls = new Map<string, ToolCall>();

  constructor(
    private readonly ctx: Context,
    private readonly sessionId: string,
    /** Set for live events, whose views can use the current state of the session and its files. */
    private readonly liveSource?: { session: Session; fileSemantics: FileSemantics },
  ) {}

  buildRow(loggedEvent: LogEvent): HistoryRow {
    const event = normalizeNestedCall(loggedEvent);
    const { type, seq, time, surfaceOp } = event;
    // A row that replaces history is not new output.
    if (OMITTED_DATA_TYPES.has(type) || !event.data || typeof surfaceOp === 'object')
      return [{ type, seq, time }];
    let data = event.data as EventData;
    let view: ToolView | undefined;
    if (type === 'assistant/message') {
      data = omitKey('stream', data);
    } else if (type === 'tool/call') {
      view = tryOrUndefined(() => this.#buildCallView(data));
    } else if (type === 'tool/result') {
      view = tryOrUndefined(() => this.#buildResultView(data));
      if (view) data = omitKey('meta', data);
    } else if (type === 'approval/asked' && this.liveSource) {
      // The host waits for a reason before it shows the request, and must use the one from the `approval` record.
      data = omitKey('reason', data);
    } else if (type === 'compaction/end') {
      data = { ...data, context: tryOrUndefined(() => this.#getContextUsage()) };
    } else if (type === 'turn/end') {
      this.#calls.clear();
    }
    return view ? [{ type, seq, time, data }, view] : [{ type, seq, time, data }];
  }

  /**
   * The current context usage in tokens, also for a history row. dsh's ACP server reports it only after the next
   * response.
   */
  #getContextUsage(): object | undefined {
    const session = this.ctx.get('agents')?.get(this.sessionId)?.session;
    const used = session && this.ctx.get('tokenMeter')?.measure(session).totalTokens;
    return JSON.parse(JSON.stringify({ used, size: session && getContextWindow(session) }));
  }

  #findTool(name: string): Tool | undefined {
    return findTool(this.ctx, this.sessionId, name);
  }

  #buildCallView(data: EventData): ToolView | undefined {
    const call = { name: data.name as string, args: JSON.parse(data.arguments as string) };
    this.#calls.set(data.callId as string, call);
    const view = completeTitle(call, sanitizeView(this.#findTool(call.name)?.presentCall?.(call.args)));
    if (!this.liveSource) return view;
    const { session, fileSemantics } = this.liveSource;
    // A resumed session may have changed its directory before the tap connected.
    const directory = tryOrUndefined(() => getWorkingDirectory(this.ctx, session));
    const baseDirectory = directory ?? session.header.cwd;
    if (!view || !baseDirectory) return view ?? (directory ? { card: 'generic', directory } : undefined);
    const completedView = tryOrUndefined(() =>
      completeViewFromDisk(call, view, baseDirectory, fileSemantics),
    );
    return sanitizeView({ ...(completedView ?? view), directory });
  }

  #buildResultView(data: EventData): ToolView | undefined {
    const message = data.message as ResultMessage;
    const call = this.#calls.get(message.source.callId);
    this.#calls.delete(message.source.callId);
    const result = { ...unwrapToolResult(message), meta: data.meta };
    return call && sanitizeView(this.#findTool(call.name)?.presentResult?.(call.args, result));
  }
}
