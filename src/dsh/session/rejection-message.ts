import type { UserRequest, UserResponse } from '../types.js';

/**
 * Returns the user message that gives the model the reason for a rejected call, or undefined if `response` has none.
 * dsh's approval has no field for a reason. The prefix prevents the reason from being parsed as a slash command.
 */
export function formatRejectionMessage(
  request: UserRequest,
  { optionId, reason }: UserResponse,
): string | undefined {
  if (request.kind !== 'permission' || request.confirmation || typeof reason !== 'string') return undefined;
  const isRejection = request.options.some(
    (option) => option.optionId === optionId && option.kind.startsWith('reject'),
  );
  return isRejection && reason.trim()
    ? `I rejected the ${request.call.name} call: ${reason.trim()}`
    : undefined;
}
