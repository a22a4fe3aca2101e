/** Sends a `UserRequest` to an ACP client, as a permission request or as an elicitation form. */
import type { RequestPermissionResponse } from '@agentclientprotocol/sdk';
import { getApprovalFields } from '../mapper/acp-tool-calls.js';
import type { UserRequest, UserResponse } from '../session/api.js';
import { parseAnswer } from '../session/approvals/parse-answer.js';
import { collectAnswers } from '../session/approvals/replies.js';
import type { JsonObject } from '../transport/json-rpc.js';
import type { AcpClientConnection } from './connection.js';
import {
  CUSTOM_ANSWER_OPTION_ID,
  parseElicitationAnswers,
  toElicitationParams,
  toPermissionParams,
} from './questions.js';

interface ClientRequestContext extends AcpClientConnection {
  sessionId: string;
  signal: AbortSignal;
  /** Adapts the params of `session/request_permission` to this client or to its ACP version. */
  formatPermissionParams(params: JsonObject): JsonObject;
  /** Reads a free-text answer from the user's next prompt. */
  readCustomAnswer(): Promise<string | undefined>;
}

async function requestPermissionOption(
  { peer, sessionId, signal, formatPermissionParams }: ClientRequestContext,
  params: JsonObject,
): Promise<string | undefined> {
  const { outcome } = await peer.request<RequestPermissionResponse>(
    'session/request_permission',
    { ...formatPermissionParams(params), sessionId },
    signal,
  );
  return outcome.outcome === 'selected' ? outcome.optionId : undefined;
}

export async function sendUserRequest(
  request: UserRequest,
  context: ClientRequestContext,
): Promise<UserResponse> {
  const { peer, capabilities, sessionId, signal } = context;
  if (request.kind === 'permission') {
    if (request.confirmation && capabilities.elicitation?.form) {
      const { question, markdown: detail } = request.confirmation;
      const options = request.options.map(({ name }) => ({ label: name }));
      const questions = [{ id: request.call.id, question, detail, options }];
      const params = { sessionId, ...toElicitationParams(questions, { allowsCustomAnswer: false }) };
      const result = await peer.request('elicitation/create', params, signal).catch(() => undefined);
      const [label] = (result && parseElicitationAnswers(questions, result)?.[0]?.selected) ?? [];
      if (result) return { optionId: request.options.find(({ name }) => name === label)?.optionId };
    }
    return {
      optionId: await requestPermissionOption(context, {
        ...request.extra,
        toolCall: getApprovalFields(request.call, request.reason),
        options: request.options,
      }),
    };
  }
  if (capabilities.elicitation?.form) {
    const params = { sessionId, ...toElicitationParams(request.questions) };
    // If the elicitation fails, fall back to permission requests, so that the model can still exit plan mode.
    const result = await peer.request('elicitation/create', params, signal).catch(() => undefined);
    if (result) return { answers: parseElicitationAnswers(request.questions, result) };
  }
  return collectAnswers(request.questions, async (question) => {
    const { toolCall, options } = toPermissionParams(question);
    const optionId = await requestPermissionOption(context, {
      toolCall: { toolCallId: request.call.id, ...toolCall },
      options,
    });
    if (optionId === CUSTOM_ANSWER_OPTION_ID) {
      const custom = await context.readCustomAnswer();
      if (custom === undefined) return undefined;
      // A permission request selects one option, so only several options need to be typed as numbers.
      return (question.multiSelect && parseAnswer(custom, question)) || { custom };
    }
    const label = question.options?.[Number(optionId)]?.label;
    return label === undefined ? undefined : { selected: [label] };
  });
}
