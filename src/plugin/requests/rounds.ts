/** Runs and awaits work that dsh's ACP server does not track: slash commands, and the rounds (turns) of a goal. */

import { setImmediate as nextTick, setTimeout as sleep } from 'node:timers/promises';
import type { RoundsEnd, TapHandlers } from '../../transport/records.js';
import { describeUnfinishedPlan, getGoal, hasBackgroundWork, onAgentSettled } from '../agent-state.js';
import type { Agent, Context, Goal } from '../dsh.js';
import { requireAgent } from '../lookup.js';

const GOAL_POLL_INTERVAL_MS = 20;

const startsRounds = (goal: Goal | undefined): boolean =>
  goal?.phase === 'active' && goal.activation === 'armed';

function describeUnfinishedGoal(goal: Goal | undefined): string | undefined {
  if (!goal || goal.phase === 'complete') return undefined;
  return goal.blockedReason ? `The goal is blocked: ${goal.blockedReason.message}` : 'The goal is paused.';
}

export function createRoundHandlers(ctx: Context): Pick<TapHandlers, 'command' | 'awaitRounds' | 'stop'> {
  const runningCommands = new Map<string, AbortController>();
  // Agents for which the user has cancelled the wait for background work. The work itself continues.
  const cancelledAgents = new WeakSet<Agent>();
  onAgentSettled(ctx, (agent) => cancelledAgents.delete(agent));

  /** The agent is briefly idle between two rounds, so `whenIdle` alone does not mark the end of a goal. */
  async function awaitRounds(agent: Agent): Promise<RoundsEnd> {
    const hadRounds = startsRounds(getGoal(ctx, agent));
    const isWaitingForWork = (): boolean => hasBackgroundWork(ctx, agent) && !cancelledAgents.has(agent);
    while (getGoal(ctx, agent) || isWaitingForWork()) {
      await agent.whenIdle();
      if (!startsRounds(getGoal(ctx, agent)) && !isWaitingForWork()) break;
      await sleep(GOAL_POLL_INTERVAL_MS, undefined, { ref: false });
    }
    cancelledAgents.delete(agent);
    const unfinished =
      describeUnfinishedPlan(ctx, agent) ??
      (hadRounds ? describeUnfinishedGoal(getGoal(ctx, agent)) : undefined);
    return unfinished ? { unfinished } : {};
  }

  return {
    awaitRounds: (sessionId) => awaitRounds(requireAgent(ctx, sessionId)),

    async command(sessionId, line) {
      const agent = requireAgent(ctx, sessionId);
      const wasIdle = agent.status !== 'running';
      const controller = new AbortController();
      runningCommands.set(sessionId, controller);
      try {
        const execution = await ctx.get('commands')?.execute(agent, line, [], controller.signal);
        if (!execution) return false;
        if (execution.result?.kind === 'error') return { commandFailed: true };
        if (!wasIdle) return {};
        await nextTick();
        if (!getGoal(ctx, agent)) await agent.whenIdle();
        return await awaitRounds(agent);
      } finally {
        runningCommands.delete(sessionId);
      }
    },

    stop(sessionId) {
      runningCommands.get(sessionId)?.abort();
      const agent = requireAgent(ctx, sessionId);
      if (hasBackgroundWork(ctx, agent)) cancelledAgents.add(agent);
      const goal = getGoal(ctx, agent);
      if (goal?.phase !== 'active') return;
      ctx.get('goals')?.pause(agent, { id: goal.id, revision: goal.revision });
      // `session/cancel` has no effect if it arrives between two rounds.
      if (startsRounds(goal)) agent.cancel({ kind: 'user' });
    },
  };
}
