import { Connection } from './client/connection.js';
import { Launcher, type Sandbox } from './client/launcher.js';
import type { Agent, Context } from './dsh.js';
import { ClawError, getErrorMessage, logWarning } from './errors.js';

/** One live agent with its dsh context and its claw client. */
export interface AgentScope {
  readonly ctx: Context;
  readonly agent: Agent;
  readonly launcher: Launcher;
  readonly connection: Connection;
  /** Aborts when the agent or the plugin is disposed, but not when a tool call is cancelled. */
  readonly signal: AbortSignal;
  /** Shows `text` to the user. */
  emitNotice(text: string): void;
  /** Like `emitNotice`, but at most once per session for the same `text`. */
  emitNoticeOnce(text: string): void;
}

const UNCONFINED_NOTICE = 'This dsh profile has no sandbox, so claw runs unconfined, like shell commands.';

export function createAgentScope(
  ctx: Context,
  agent: Agent,
  workdir: string,
  signal: AbortSignal,
): AgentScope {
  const emittedNotices = new Set<string>();
  const emitNotice = (text: string): void => ctx.emit('hnx/notice', agent.session, text);
  const emitNoticeOnce = (text: string): void => {
    if (!emittedNotices.has(text)) emitNotice(text);
    emittedNotices.add(text);
  };
  const sandbox = createSandbox(ctx, agent, () => {
    // Notices need the tap plugin, which a profile with only the bundle does not have.
    if (!emittedNotices.has(UNCONFINED_NOTICE)) logWarning(`session ${agent.id}`, UNCONFINED_NOTICE);
    emitNoticeOnce(UNCONFINED_NOTICE);
  });
  const launcher = new Launcher(workdir, agent.id, sandbox);
  return { ctx, agent, launcher, connection: new Connection(launcher), signal, emitNotice, emitNoticeOnce };
}

/** Like dsh's shell commands, claw runs unconfined only with full access or without a sandbox policy. */
const createSandbox = (ctx: Context, { session }: Agent, onUnconfined: () => void): Sandbox => ({
  getPolicy: () => ctx.get('sandboxPolicy')?.resolve({ session }),
  async confine(argv, policy) {
    if (!policy) onUnconfined();
    if (!policy || policy.mode === 'danger-full-access') return argv;
    try {
      const sandbox = ctx.get('sandbox');
      if (sandbox) return (await sandbox.confine(argv, policy)).argv;
      throw new Error('this dsh profile has no sandbox service. Add one, or use danger-full-access.');
    } catch (error) {
      throw new ClawError('CLAW_SANDBOX_UNAVAILABLE', `Cannot start claw: ${getErrorMessage(error)}`);
    }
  },
});
