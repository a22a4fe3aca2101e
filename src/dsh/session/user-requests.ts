import { toCodeBlock } from '../../mapper/acp-tool-calls.js';
import { newIdPrefix, type ToolCall } from '../../mapper/events.js';
import type { Subagent } from '../../mapper/subagent.js';
import { getStringArgument } from '../../mapper/tool-presentation.js';
import { getParentCallId } from '../../transport/nested-calls.js';
import type { AskResult, Ask as PluginRequest, Question, ToolsReport } from '../../transport/records.js';
import type { AcpPermissionRequest, PermissionOption, UserRequest, UserResponse } from '../types.js';
import { formatRejectionMessage } from './rejection-message.js';
import type { SessionContext } from './session-context.js';
import type { SourceSelector } from './source-selector.js';

const ALLOW_OPTION_ID = 'allow-once';
const SUBAGENT_OPTIONS: PermissionOption[] = [
  { optionId: ALLOW_OPTION_ID, name: 'Allow once', kind: 'allow_once' },
  { optionId: 'reject-once', name: 'Reject', kind: 'reject_once' },
];

interface Dependencies {
  subagents: ReadonlyMap<string, Subagent>;
  sourceSelector: Pick<SourceSelector, 'runAfterLog'>;
  requestUserResponse(request: UserRequest, signal: AbortSignal): Promise<UserResponse>;
  reportTools(report: ToolsReport, signal: AbortSignal): Promise<void>;
}

/**
 * Converts dsh's requests into `UserRequest`s, each with its tool call. The session's own permission requests arrive
 * over ACP. The agent's questions and the permission requests of subagents arrive from the plugin.
 */
export class UserRequestHandler {
  readonly #pluginRequests = new Map<number, AbortController>();

  constructor(
    private readonly context: SessionContext,
    private readonly dependencies: Dependencies,
  ) {}

  /** The ACP request has only `callId`, so this waits for the log, which has the tool call and the reason. */
  handleAcpRequest(
    { callId, title = 'A tool call', options, extra }: AcpPermissionRequest,
    signal: AbortSignal,
  ): Promise<UserResponse> {
    const { mapper } = this.context;
    const { sourceSelector, requestUserResponse } = this.dependencies;
    const isLogged = (): boolean => mapper.approval(callId).reason !== undefined;
    return new Promise((resolve) =>
      sourceSelector.runAfterLog(isLogged, () => {
        const { call = this.#createUnknownCall(callId, title), reason } = mapper.approval(callId);
        // Without the tap, no log event reports these two status changes.
        mapper.cards.setStatus(callId, 'pending');
        void requestUserResponse({ kind: 'permission', call, reason, options, extra }, signal).then(
          (response) => {
            if (response.optionId === ALLOW_OPTION_ID) mapper.cards.setStatus(callId, 'in_progress');
            resolve(response);
          },
        );
      }),
    );
  }

  async handlePluginRequest(requestId: number, request: PluginRequest): Promise<void> {
    const abortController = new AbortController();
    this.#pluginRequests.set(requestId, abortController);
    const result = await this.#getPluginResult(request, abortController.signal);
    this.#pluginRequests.delete(requestId);
    // If the tap has ended, the plugin has already failed the request.
    await this.context.tap.request('answer', requestId, result).catch(() => {});
  }

  abortPluginRequest(requestId: number): void {
    this.#pluginRequests.get(requestId)?.abort();
  }

  abortAllPluginRequests(): void {
    for (const abortController of this.#pluginRequests.values()) abortController.abort();
  }

  /** The call has no `input`, so no permission rule matches it. */
  #createUnknownCall(id: string, title: string): ToolCall {
    const call: ToolCall = { id, name: title, title, kind: 'other', status: 'pending' };
    // ACP does not report the nested calls of `run_code`, so without the tap only the program is known.
    const code = getStringArgument(this.context.mapper.cards.get(getParentCallId(id) ?? '')?.input, 'code');
    return code === undefined
      ? call
      : { ...call, detail: `One of the calls of this program:\n${toCodeBlock(code)}` };
  }

  async #getPluginResult(request: PluginRequest, signal: AbortSignal): Promise<AskResult> {
    if (request.kind === 'tools') return this.dependencies.reportTools(request, signal).then(() => null);
    if (request.kind === 'questions') return this.#requestAnswers(request.questions, signal);
    return this.#requestSubagentPermission(request, signal);
  }

  async #requestAnswers(questions: Question[], signal: AbortSignal): Promise<AskResult> {
    const sendRequest = (call: ToolCall): Promise<UserResponse> =>
      this.dependencies.requestUserResponse({ kind: 'questions', call, questions }, signal);
    const [runningCall, ...otherCalls] = this.context.mapper.cards.running;
    const title = questions[0]?.question ?? 'A question';
    const { answers } = await (runningCall && otherCalls.length === 0
      ? sendRequest(runningCall)
      : this.#requestWithSyntheticCall({ name: 'question', title, kind: 'other' }, sendRequest));
    return answers?.length ? answers : null;
  }

  async #requestSubagentPermission(
    { sessionId, callId }: { sessionId: string; callId: string },
    signal: AbortSignal,
  ): Promise<AskResult> {
    const { subagents, requestUserResponse } = this.dependencies;
    const subagent = subagents.get(sessionId);
    const { call, reason } = subagent?.mapper.approval(callId) ?? {};
    if (!subagent || !call) return null;
    // `call.cwd` is unset for the subagent's own directory, which can differ from the session's.
    const { cwd = subagent.header.cwd } = call;
    const { optionId } = await this.#requestWithSyntheticCall(
      { ...call, ...(cwd !== this.context.cwd && { cwd }), title: `${subagent.title}: ${call.title}` },
      async (syntheticCall) => {
        const request = {
          kind: 'permission',
          call: syntheticCall,
          reason,
          options: SUBAGENT_OPTIONS,
        } as const;
        const response = await requestUserResponse(request, signal);
        const message = formatRejectionMessage(request, response);
        // The top-level agent receives the message too, so a failure here does not lose it.
        if (message)
          this.context.tap.request('steer', sessionId, crypto.randomUUID(), message).catch(() => {});
        return response;
      },
    );
    return optionId === undefined ? 'cancelled' : optionId === ALLOW_OPTION_ID ? 'allowed-once' : 'rejected';
  }

  /** Emits a tool call that exists only for the request, and finishes it when the response arrives. */
  async #requestWithSyntheticCall(
    fields: Omit<ToolCall, 'id' | 'status'>,
    sendRequest: (call: ToolCall) => Promise<UserResponse>,
  ): Promise<UserResponse> {
    const call: ToolCall = { ...fields, id: `${newIdPrefix()}ask`, status: 'pending' };
    this.context.emit({ type: 'tool_call', call });
    const response = await sendRequest(call);
    const status = response.answers || response.optionId === ALLOW_OPTION_ID ? 'completed' : 'failed';
    this.context.emit({ type: 'tool_result', call: { ...call, status } });
    return response;
  }
}
