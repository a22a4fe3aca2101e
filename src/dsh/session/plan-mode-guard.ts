/** Only the plugin can keep plan mode read-only. Without it, a session in plan mode rejects prompts. */
import { createInvalidParamsError } from '../../transport/json-rpc.js';
import type { SessionConfigState } from './config-state.js';
import type { SessionContext } from './session-context.js';

interface GuardedSession extends Pick<SessionContext, 'id' | 'tap'> {
  readonly config: SessionConfigState;
  readonly isResumed: boolean;
  getStoredPlanMode(): Promise<boolean>;
}

export async function readStoredPlanMode({ dsh, id, cwd }: SessionContext): Promise<boolean> {
  const { getDshHome, readSessionLog } = await import('../../session-log/index.js');
  const location = { dshHome: getDshHome(dsh.settings.env), sessionId: id, cwd };
  const log = await readSessionLog(location, { chunks: false });
  if (!log)
    throw createInvalidParamsError(
      `cannot determine without the tap whether session ${id} is in plan mode: its log is not in ${location.dshHome}.\nSet DSH_HOME, or run \`hnx-tap doctor\`.`,
    );
  const event = log.events.findLast(({ type }) => type === 'plan/mode');
  return event !== undefined && (event.data as { active?: unknown } | undefined)?.active !== false;
}

/** Rejects if `session` has no tap and is in plan mode. */
export async function assertPlanModeGuarded(session: GuardedSession): Promise<void> {
  const { tap, config, id } = session;
  if (tap.state.kind !== 'absent' && tap.state.kind !== 'ended') return;
  const { cause } = tap.state;
  const isInPlanMode = config.hasModes
    ? config.current.modes?.currentModeId === 'plan'
    : session.isResumed && (await session.getStoredPlanMode());
  if (isInPlanMode)
    throw createInvalidParamsError(
      `session ${id} is in plan mode, which cannot be kept read-only without the tap (${cause}), so the prompt was not sent.\nRun \`hnx-tap doctor\`, or start a new session.`,
    );
}
