/** An error that is reported to the model, with `code` and `message`. */
export class ClawError extends Error {
  override name = 'ClawError';

  constructor(
    readonly code: string,
    message: string,
    /** True if the request may have changed the plan before it failed. */
    readonly mayHaveApplied = false,
  ) {
    super(message);
  }
}

export const getErrorMessage = (error: unknown): string =>
  error instanceof Error ? error.message : String(error);

export const getErrorCode = (error: unknown, defaultCode: string = 'CLAW_FAILED'): string =>
  error instanceof ClawError ? error.code : defaultCode;

/** stdout may be dsh's ACP stream, so warnings go to stderr. */
export function logWarning(description: string, error: unknown): void {
  console.error(`hnx-tap claw: ${description}: ${getErrorMessage(error)}`);
}

/** Runs a background `task` and logs its error, because an unhandled rejection terminates dsh. */
export async function logFailure(description: string, task: () => unknown): Promise<void> {
  try {
    await task();
  } catch (error) {
    logWarning(description, error);
  }
}
