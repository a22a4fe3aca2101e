import type { AgentScope } from '../agent-scope.js';
import { type Goal, type Goals, isSubagent, requireService, type SessionEvent } from '../dsh.js';

// The prefix is stored with the goal, so claw's goals are distinguishable from the user's after a restart.
const OBJECTIVE_PREFIX = '[claw] ';

const isStartingRounds = ({ phase, activation }: Goal): boolean =>
  phase === 'active' && activation === 'armed';
const toGoalReference = ({ id, revision }: Goal) => ({ id, revision });

/**
 * Controls the dsh goal of an active plan. dsh starts rounds (automatic turns) until the goal is paused or complete.
 */
export class PlanGoal {
  #lastTurnKind: 'user-message' | 'round-without-tool-call' | 'other' = 'other';
  /** After a cancel or `/goal pause`, only a change to the plan resumes the rounds. A user message does not. */
  #isPausedByUser = false;

  constructor(readonly scope: AgentScope) {}

  start(objective: string): void {
    const { agent } = this.scope;
    // A subagent with a goal would never end.
    if (isSubagent(agent)) return;
    const goals = this.#getGoalService();
    // The objective is the root plan's goal, which plan.edit can change.
    if (this.#getPlanGoal()?.objective !== OBJECTIVE_PREFIX + objective) this.end('complete');
    const goal = goals.get(agent);
    if (!goal || goal.phase === 'complete') goals.create(agent, { objective: OBJECTIVE_PREFIX + objective });
    else if (this.#getPlanGoal() && !isStartingRounds(goal)) goals.resume(agent, toGoalReference(goal));
  }

  /** claw sends `blocked` for a waiting plan. That status completes an active goal, but not a paused one. */
  end(status: 'complete' | 'blocked'): void {
    const goals = this.#getGoalService();
    const goal = this.#getPlanGoal();
    if (!goal || (status === 'blocked' ? goal.phase !== 'active' : goal.phase === 'complete')) return;
    goals.complete(this.scope.agent, toGoalReference(goal));
  }

  /** Classifies the current turn for `handleIdle`. */
  handleEvent({ type, data }: SessionEvent): void {
    const isMessage = type === 'user/message';
    if (type === 'goal/change') this.#isPausedByUser = data.operation === 'pause';
    if (isMessage && data.source?.kind === 'user') this.#lastTurnKind = 'user-message';
    else if (isMessage && data.source?.round) this.#lastTurnKind = 'round-without-tool-call';
    else if (type === 'tool/call' && this.#lastTurnKind !== 'user-message') this.#lastTurnKind = 'other';
    else if (type === 'goal/change' || (type === 'turn/end' && data.reason?.kind !== 'completed'))
      this.#lastTurnKind = 'other';
  }

  /** Called when the agent becomes idle, before dsh starts the next round. */
  handleIdle(isPlanActive: boolean): void {
    const goal = this.#getPlanGoal();
    const lastTurnKind = this.#lastTurnKind;
    this.#lastTurnKind = 'other';
    if (!goal) return;
    const writeError = this.scope.launcher.checkWriteAccess();
    if (isStartingRounds(goal) && (writeError || lastTurnKind === 'round-without-tool-call')) {
      this.#getGoalService().pause(this.scope.agent, toGoalReference(goal));
      this.#isPausedByUser = false;
      const reason = writeError?.message ?? 'Its last round called no tool. Your next message resumes it.';
      this.scope.emitNotice(`The plan is paused. ${reason}`);
    } else if (lastTurnKind === 'user-message' && isPlanActive && !writeError && !this.#isPausedByUser)
      this.start(goal.objective.slice(OBJECTIVE_PREFIX.length));
  }

  /** Returns the agent's goal, unless the user or the model created it. */
  #getPlanGoal(): Goal | undefined {
    const goal = this.scope.ctx.get('goals')?.get(this.scope.agent);
    return goal?.objective.startsWith(OBJECTIVE_PREFIX) ? goal : undefined;
  }

  #getGoalService(): Goals {
    return requireService(this.scope.ctx, 'goals', 'SERVICE_UNAVAILABLE');
  }
}
