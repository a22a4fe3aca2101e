/** The result of one of doctor's checks. A warning or a failure has a remedy. */
export type CheckResult =
  | { status: 'ok' | 'skipped'; detail: string }
  | { status: 'warning' | 'failed'; detail: string; remedy: string };

export const createOkResult = (detail: string): CheckResult => ({ status: 'ok', detail });
export const createSkippedResult = (detail: string): CheckResult => ({ status: 'skipped', detail });
export const createWarningResult = (detail: string, remedy: string): CheckResult => ({
  status: 'warning',
  detail,
  remedy,
});
export const createFailedResult = (detail: string, remedy: string): CheckResult => ({
  status: 'failed',
  detail,
  remedy,
});
