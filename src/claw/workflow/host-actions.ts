import type { AgentScope } from '../agent-scope.js';
import { ClawError, getErrorCode, getErrorMessage } from '../errors.js';
import { isJsonObject, type JsonObject } from '../json.js';
import type { PlanGoal } from './goal.js';

export interface Effects {
  /** The ids of the goal actions that were handled, including those that needed no change. */
  goalSync?: string[];
  projection?: JsonObject;
  hostEffectFailures?: JsonObject[];
}

const COMPLETED_STATUSES: unknown[] = ['done', 'completed'];
const ACTIVE_STATUSES: unknown[] = ['in_progress', 'active'];

const createActionError = (expected: string): ClawError =>
  new ClawError('INVALID_ACTION', `The host action requires ${expected}.`);

function toTodos(plan: unknown): { content: string; status: string }[] {
  if (!Array.isArray(plan)) throw createActionError('a plan');
  const todos = new Map<string, string>();
  for (const { step, status } of plan.filter(isJsonObject)) {
    const title = typeof step === 'string' ? step.trim() : '';
    let content = title;
    // dsh rejects a todo list with duplicate `content`.
    for (let count = 2; todos.has(content); count++) content = `${title} (${count})`;
    const openStatus = ACTIVE_STATUSES.includes(status) ? 'in_progress' : 'pending';
    if (title) todos.set(content, COMPLETED_STATUSES.includes(status) ? 'completed' : openStatus);
  }
  return [...todos].map(([content, status]) => ({ content, status }));
}

/** Applies claw's `hostActions` to one agent's goal and todo list. Failures are returned, never thrown. */
export class HostActions {
  readonly #appliedIds = new Set<string>();

  constructor(
    readonly scope: AgentScope,
    readonly goal: PlanGoal,
  ) {}

  /** @param hasPreviousPlanEnded True if the plan that the goal and the todo list belong to is no longer current. */
  apply(actions: unknown[], hasPreviousPlanEnded: boolean): Effects {
    const effects: Effects = {};
    const tryAction = (action: JsonObject, applyAction: () => void): void => {
      try {
        applyAction();
      } catch (error) {
        const failure = { code: getErrorCode(error, 'APPLY_FAILED'), message: getErrorMessage(error) };
        effects.hostEffectFailures ??= [];
        effects.hostEffectFailures.push({ actionId: action.id, tool: action.tool, ...failure });
      }
    };
    // claw sends no action for a plan that is replaced by another.
    if (hasPreviousPlanEnded) {
      effects.projection = { plan: [] };
      if (this.scope.ctx.get('goals')) tryAction({ tool: 'update_goal' }, () => this.goal.end('complete'));
    }
    for (const rawAction of actions) {
      const action = isJsonObject(rawAction) ? rawAction : {};
      tryAction(action, () => this.#applyAction(action, effects));
    }
    const writeTodos = (): unknown =>
      this.scope.agent.session.append('todo/write', { todos: toTodos(effects.projection?.plan) });
    if (effects.projection) tryAction({ tool: 'update_plan' }, writeTodos);
    return effects;
  }

  #applyAction({ schemaVersion, id, tool, input }: JsonObject, effects: Effects): void {
    if (typeof id !== 'string' || !isJsonObject(input)) throw createActionError('an id and an input');
    if (schemaVersion !== 1)
      throw new ClawError('UNSUPPORTED_SCHEMA', `Expected schemaVersion 1, got ${schemaVersion}.`);
    if (this.#appliedIds.has(id)) return;
    this.#appliedIds.add(id);
    if (tool === 'update_plan') {
      effects.projection = input;
      return;
    }
    const { objective, status } = input;
    if (tool === 'create_goal') {
      if (typeof objective !== 'string' || !objective.trim()) throw createActionError('an objective');
      this.goal.start(objective);
    } else if (tool === 'update_goal') {
      if (status !== 'complete' && status !== 'blocked')
        throw createActionError('the status "complete" or "blocked"');
      this.goal.end(status);
    } else throw new ClawError('UNSUPPORTED_TOOL', `Unknown host action "${tool}".`);
    effects.goalSync = [...(effects.goalSync ?? []), id];
  }
}
