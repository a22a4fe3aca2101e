/** The callbacks through which a channel delivers events and user requests to a program. */
import type { SessionEvent, ToolCall } from '../mapper/events.js';
import type { UserRequest, UserRequestContext, UserResponse } from '../session/api.js';
import {
  collectAnswers,
  createPermissionReply,
  findAlwaysOption,
  type PermissionDecision,
  type QuestionAnswer,
} from '../session/approvals/replies.js';
import type { Question } from '../transport/records.js';

export interface PermissionRequest {
  sessionId: string;
  /** The tool call to approve, with its command or diff. */
  call: ToolCall;
  reason?: string;
  /** Describes the rule that returning `'always'` would store. Undefined if no rule can be stored for this call. */
  always?: string;
  /** Aborts when the request no longer needs a response. */
  signal: AbortSignal;
}

export interface QuestionRequest {
  sessionId: string;
  question: Question;
  signal: AbortSignal;
}

export interface Callbacks {
  /**
   * Return `true` to allow the call once, or `'always'` to also store a rule. `{ reject: reason }` rejects the call
   * and sends `reason` to the model. The call is also rejected if this callback is missing or throws.
   */
  onPermission?(request: PermissionRequest): PermissionDecision | Promise<PermissionDecision>;
  /** Receives a question or a plan review. Return `undefined`, the default, to leave it unanswered. */
  onQuestion?(request: QuestionRequest): QuestionAnswer | undefined | Promise<QuestionAnswer | undefined>;
  /** Receives every event of every session, including replayed history. */
  onEvent?(sessionId: string, event: SessionEvent): void;
  /** Reports a fallback to a slower text source, or a gap in a session log. Default: print a line to stderr. */
  onWarning?(message: string): void;
  /** Called when dsh or the daemon has exited. Requests reject with the same `message`. */
  onFailure?(message: string): void;
}

/** Without the matching callback, rejects a request that this client caused and ignores those of other clients. */
export async function respondToUserRequest(
  { onPermission, onQuestion }: Callbacks,
  sessionId: string,
  request: UserRequest,
  { signal, isOwn }: UserRequestContext,
): Promise<UserResponse | undefined> {
  if (!isOwn && !(request.kind === 'permission' ? onPermission : onQuestion)) return undefined;
  if (request.kind === 'questions')
    return collectAnswers(request.questions, (question) => onQuestion?.({ sessionId, question, signal }));
  const { call, reason, options } = request;
  if (!onPermission) return { ...createPermissionReply(options, false), isUnattended: true };
  const decision = await onPermission({
    sessionId,
    call,
    reason,
    always: findAlwaysOption(options)?.name,
    signal,
  });
  if (typeof decision === 'object' && typeof decision?.reject === 'string')
    return createPermissionReply(options, decision);
  return createPermissionReply(options, decision === 'always' ? decision : decision === true);
}

/** True if `response` rejects the call of `request`, or leaves one of its questions unanswered. */
export function isRefusal(request: UserRequest, { optionId, answers = [] }: UserResponse): boolean {
  if (request.kind === 'questions') return answers.length < request.questions.length;
  return !request.options.some((option) => option.optionId === optionId && option.kind.startsWith('allow'));
}

/** Rethrows an exception of `callback` as uncaught. Thrown synchronously, it would be reported as an invalid frame. */
export function invokeIsolated(callback: () => void): void {
  try {
    callback();
  } catch (error) {
    queueMicrotask(() => {
      throw error;
    });
  }
}

export function reportWarning({ onWarning }: Callbacks, message: string): void {
  if (onWarning) invokeIsolated(() => onWarning(message));
  else process.stderr.write(`hnx-tap: ${message}\n`);
}
