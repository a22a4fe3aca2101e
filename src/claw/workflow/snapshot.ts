import type { PlanState, ProjectContext } from '../client/replies.js';
import { translateCommands, translateGuidance } from './hints.js';
import { USE_CLAW_RUN } from './result.js';

export const NO_PLAN_TEXT = 'No plan is active. For work of several steps, load the using-claw-kit skill.';

function formatPlanLines(plan: PlanState): string[] {
  const { stage, nextTask, nextsteps = [] } = translateGuidance(plan.workflowGuidance);
  return [
    `Plan: ${plan.planSummary ?? plan.planView?.collapsedSummary ?? plan.planPath}`,
    `Status: ${plan.planStatus}`,
    ...(stage ? [`Stage: ${stage}`] : []),
    ...(nextTask ? [`Current task: #${nextTask.id} ${nextTask.title}`] : []),
    ...(nextsteps.length > 0 ? ['Next steps:', ...nextsteps.map((step) => `- ${step}`)] : []),
    USE_CLAW_RUN,
  ];
}

/** Renders the text of the `claw:workflow` system prompt context. */
export function renderSnapshot(context: ProjectContext): string {
  const { project, activeWorkflow, searchGuidance, protocolCheck } = context;
  const versionMessage = context.startupRecovery?.versionSync?.message;
  const noPlanLines = [...(project ? [`Project: ${project.projectName}`] : []), NO_PLAN_TEXT];
  const blocks = [
    '[claw host]\nplatform: dsh',
    versionMessage && `Version notice (advisory; update only if the user agrees): ${versionMessage}`,
    ['[claw workflow]', ...(activeWorkflow ? formatPlanLines(activeWorkflow) : noPlanLines)].join('\n'),
    searchGuidance && translateCommands(searchGuidance),
    protocolCheck && protocolCheck.ok !== true && 'The .claw directory needs repair: run `claw check`.',
  ];
  // dsh interprets {{…}} in a context as a variable, and fails the turn if the variable is unknown.
  return blocks
    .filter(Boolean)
    .join('\n\n')
    .replace(/\{(?=\{)/g, '{ ');
}
