import { createTurnFailure } from '../../dsh/failures.js';
import type { SessionState } from '../../session/api.js';
import { getErrorMessage } from '../exit.js';

/**
 * Returns the cause and remedy of a failed outcome. If `code` is set, `error` is the message of a rejected prompt, which
 * already has both. Otherwise it is the raw `error` of a `turn_end` event.
 */
export const formatOutcomeError = ({
  error = 'unknown cause',
  code,
}: NonNullable<SessionState['outcome']>): string =>
  code === undefined ? getErrorMessage(createTurnFailure(error).message) : error;
