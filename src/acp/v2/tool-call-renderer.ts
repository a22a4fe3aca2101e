import type { BackgroundWork } from '@agentclientprotocol/sdk/experimental/v2';
import { TerminalSanitizer } from '../../mapper/acp-output.js';
import { getToolCallFields } from '../../mapper/acp-tool-calls.js';
import type { AcpUpdate, SessionEvent, ToolCall } from '../../mapper/events.js';
import { getStringArgument } from '../../mapper/tool-presentation.js';
import { toV2ToolCall } from './codec.js';

interface ActiveToolCall {
  hasStarted: boolean;
  isInBackground: boolean;
  terminal?: TerminalSanitizer;
}

const encodeBase64 = (text: string): string => Buffer.from(text).toString('base64');

/** False for a rejected command, which has failed without spawning a process. */
const hasProcess = ({ kind, status, exitCode, signal, background }: ToolCall): boolean =>
  kind === 'execute' &&
  (status === 'in_progress' || status === 'completed' || (exitCode ?? signal ?? background) !== undefined);

/** Renders the tool calls of one session and the terminals of its commands. `terminalId` equals `toolCallId`. */
export class ToolCallRenderer {
  readonly #activeCalls = new Map<string, ActiveToolCall>();

  constructor(
    private readonly cwd: string,
    private readonly canEndJobs: boolean,
  ) {}

  get backgroundWork(): BackgroundWork[] {
    return [...this.#activeCalls].flatMap(([id, { isInBackground, terminal }]): BackgroundWork[] => {
      if (!isInBackground) return [];
      return [terminal ? { type: 'terminal', terminalId: id } : { type: 'tool_call', toolCallId: id }];
    });
  }

  isActive(callId: string | undefined): boolean {
    return this.#activeCalls.has(callId ?? '');
  }

  renderOutput(terminalId: string, text: string): AcpUpdate[] {
    const data = this.#activeCalls.get(terminalId)?.terminal?.add(text);
    return data ? [{ sessionUpdate: 'terminal_output_chunk', terminalId, data: encodeBase64(data) }] : [];
  }

  renderToolCall({ type, call }: Extract<SessionEvent, { call: ToolCall }>): AcpUpdate[] {
    const trackedCall = this.#activeCalls.get(call.id);
    // ACP cannot retract a tool call, so omit one whose arguments are still streaming or that dsh has discarded.
    if (!trackedCall && call.input === undefined && (call.status === 'pending' || call.status === 'failed'))
      return [];
    const activeCall = trackedCall ?? { hasStarted: false, isInBackground: false };
    activeCall.hasStarted ||= call.status !== 'pending';
    activeCall.isInBackground = call.background === 'running';
    const isFinished = type !== 'tool_call' && !activeCall.isInBackground;
    if (isFinished) this.#activeCalls.delete(call.id);
    else this.#activeCalls.set(call.id, activeCall);

    const terminalUpdates =
      activeCall.terminal || hasProcess(call) ? this.#renderTerminal(activeCall, call, isFinished) : [];
    const fields = getToolCallFields(call);
    const update = toV2ToolCall({
      ...fields,
      sessionUpdate: 'tool_call_update',
      ...(trackedCall && type !== 'tool_call' && { rawInput: undefined }),
      // In v2, a tool call that has started must not return to `pending`.
      ...(activeCall.hasStarted && call.status === 'pending' && { status: 'paused' }),
      ...(activeCall.terminal && {
        content: [
          ...getToolCallFields({ ...call, output: undefined }).content,
          { type: 'terminal', terminalId: call.id },
        ],
      }),
    });
    return [...terminalUpdates, update];
  }

  #renderTerminal(activeCall: ActiveToolCall, call: ToolCall, isFinished: boolean): AcpUpdate[] {
    const { id: terminalId, input, title, cwd = this.cwd, output, exitCode, signal } = call;
    const initialFields = !activeCall.terminal && {
      command: getStringArgument(input, 'command') ?? title,
      cwd,
      output: { data: '' },
    };
    activeCall.terminal ??= new TerminalSanitizer();
    const changes = {
      ...initialFields,
      ...(output &&
        activeCall.terminal.isEmpty && { output: { data: encodeBase64(activeCall.terminal.add(output)) } }),
      ...(activeCall.isInBackground && this.canEndJobs && { capabilities: { cancel: {} } }),
      ...(isFinished && { exitStatus: { exitCode, signal }, capabilities: null }),
    };
    return Object.keys(changes).length > 0
      ? [{ sessionUpdate: 'terminal_update', terminalId, ...changes }]
      : [];
  }
}
