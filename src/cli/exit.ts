import { ConfigError } from '../config/error.js';
import type { TurnEnd } from '../mapper/events.js';
import type { SessionState } from '../session/api.js';
import { getErrorMessage, INVALID_PARAMS, NOT_FOUND, RpcError } from '../transport/json-rpc.js';
import { TaskInputError } from '../worktrees/errors.js';

/** The documented exit codes. A signal produces 128 plus its number. */
export const EXIT = {
  ok: 0,
  failed: 1,
  usage: 2,
  incomplete: 3,
  inputRequired: 4,
  timeout: 124,
  hangUp: 129,
  cancelled: 130,
  closedPipe: 141,
} as const;

const EXIT_CODES_BY_STOP_REASON: Record<TurnEnd['reason'], number> = {
  end_turn: EXIT.ok,
  error: EXIT.failed,
  cancelled: EXIT.cancelled,
  max_tokens: EXIT.incomplete,
  max_turn_requests: EXIT.incomplete,
  refusal: EXIT.incomplete,
};

/** Returns the exit code for a turn's outcome, or `EXIT.ok` if no turn has run. */
export function getOutcomeExitCode(
  { reason, unfinished }: SessionState['outcome'] = { reason: 'end_turn' },
): number {
  return unfinished && reason === 'end_turn'
    ? EXIT.incomplete
    : (EXIT_CODES_BY_STOP_REASON[reason] ?? EXIT.failed);
}

/** An invalid command line or input. */
export class UsageError extends Error {
  override name = 'UsageError';
}

/** Rethrows `error`, as a `UsageError` if its code is `INVALID_PARAMS`. */
export function rethrowAsUsageError(error: unknown): never {
  throw error instanceof RpcError && error.code === INVALID_PARAMS
    ? new UsageError(getErrorMessage(error))
    : error;
}

export const getErrorExitCode = (error: unknown): number =>
  error instanceof UsageError ||
  error instanceof ConfigError ||
  error instanceof TaskInputError ||
  (error instanceof RpcError && error.code === NOT_FOUND)
    ? EXIT.usage
    : EXIT.failed;

export { getErrorMessage };
