import type { Output } from '../client/replies.js';
import { type JsonObject, pickKeys } from '../json.js';
import { getInputTasks } from '../tool/operations.js';
import { translateGuidance } from './hints.js';

export const USE_CLAW_RUN = 'Change the plan through claw_run, never through claw in a shell.';

/** The keys of claw's output that are passed to the model unchanged. */
const PASSTHROUGH_KEYS = [
  ...['taskName', 'planPath', 'achievement', 'postCommandFailures', 'query', 'count', 'indexedCount'],
  ...['mode', 'discovery', 'unavailable', 'indexRefreshError', 'skipped', 'pendingFileCount'],
];

/**
 * claw replies with `ok: true` even if an operation in the chain failed, so `operationChain` determines the outcome.
 */
export function formatEditOutcome({ operationChain: chain }: Output): JsonObject {
  if (!chain || chain.status === 'completed') return { ok: true };
  const { completedOperations: appliedCount, remainingOperations, failedOperation } = chain;
  const outcome =
    appliedCount === 0 ? 'Nothing was applied.' : `The first ${appliedCount} operation(s) stay applied.`;
  return {
    ok: false,
    code: appliedCount === 0 ? 'CLAW_EDIT_REJECTED' : 'CLAW_EDIT_PARTIAL',
    message: `${failedOperation?.error.message ?? 'An operation failed.'} ${outcome} ${remainingOperations} later operation(s) were skipped.`,
    operationChain: chain,
  };
}

/** Reduces `output` to the fields that the model needs. claw's reply contains the plan several times. */
export function formatOutput(operation: string, input: JsonObject, output: Output): JsonObject {
  if (operation === 'knowledge.materials') return output;
  const ids = operation.startsWith('task.') ? getInputTasks(input).map(({ id }) => id) : [];
  const changedTasks = output.plan?.tasks?.filter(({ id }) => ids.includes(id)) ?? [];
  const { summary, notes, ...guidance } = translateGuidance(output.workflowGuidance);
  const planStatus = output.planStatus ?? output.plan?.status ?? output.status;
  const shownPlan = operation === 'plan.show' ? (output.plan ?? output) : undefined;
  const isMutation = !shownPlan && output.workflowGuidance;
  return {
    planStatus,
    ...guidance,
    notes: isMutation ? `${USE_CLAW_RUN} ${notes ?? ''}`.trim() : notes,
    planSummary: summary ?? output.planView?.collapsedSummary,
    plan: planStatus === 'process.discussing' ? output.plan : undefined,
    ...pickKeys(output, PASSTHROUGH_KEYS),
    results: output.results?.map((result) => pickKeys(result, ['sourcePath', 'kind', 'snippet', 'score'])),
    changedTasks: changedTasks.length > 0 ? changedTasks.map(({ id, title }) => ({ id, title })) : undefined,
    goal: shownPlan?.goal?.text,
    tasks: shownPlan?.tasks?.map((task) => pickKeys(task, ['id', 'title', 'status', 'detail'])),
  };
}
