/** Queries the work that can keep a prompt running after its turn: a goal, a plan, or a plugin's background work. */

import { tryOrUndefined } from '../os/try.js';
import type { Agent, Context, Goal } from './dsh.js';

/** Undefined also for a disposed agent, for which dsh throws. */
export const getGoal = (ctx: Context, agent: Agent): Goal | undefined =>
  tryOrUndefined(() => ctx.get('goals')?.get(agent));

export const hasBackgroundWork = (ctx: Context, agent: Agent): boolean =>
  tryOrUndefined(() => ctx.bail('hnx/busy', agent)) === true;

export const describeUnfinishedPlan = (ctx: Context, agent: Agent): string | undefined =>
  tryOrUndefined(() => ctx.bail('hnx/unfinished', agent));

/** Calls `listener` whenever an agent becomes idle and has no such work. */
export function onAgentSettled(ctx: Context, listener: (agent: Agent) => void): void {
  const checkAgent = (agent: Agent): void => {
    if (agent.status === 'running' || getGoal(ctx, agent)) return;
    if (!hasBackgroundWork(ctx, agent) && !describeUnfinishedPlan(ctx, agent)) listener(agent);
  };
  // The check is deferred because a later listener may give the agent more work.
  ctx.on('agent/status', (change) => queueMicrotask(() => tryOrUndefined(() => checkAgent(change.agent))));
}
