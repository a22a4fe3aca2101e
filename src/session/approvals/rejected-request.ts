import type { UserRequest } from '../api.js';

/** An entry of a result's `refused`: a permission request that was rejected, or a question that was not answered. */
export interface RejectedRequest {
  /** The tool's name, or `question`. */
  tool: string;
  title: string;
  input?: unknown;
  /** The `allow` rules that together would allow the call. */
  rules?: string[];
  /** The only element of `rules`, if one rule is enough. */
  rule?: string;
}

export function describeRejectedRequest(request: UserRequest): RejectedRequest {
  if (request.kind === 'questions')
    return { tool: 'question', title: request.questions.map(({ question }) => question).join('\n') };
  const { call, rules } = request;
  return {
    tool: call.name,
    title: call.title,
    input: call.input,
    rules,
    rule: rules?.length === 1 ? rules[0] : undefined,
  };
}
