/** The writer is the subagent that converts a finished plan into project knowledge. */

import type { AgentScope } from '../agent-scope.js';
import { Connection } from '../client/connection.js';
import { Launcher } from '../client/launcher.js';
import type { AgentOptions } from '../dsh.js';
import { getErrorCode } from '../errors.js';
import { getChildWorker, type Worker } from '../workers.js';
import type { Dispatch } from './dispatch-store.js';

const ROLE = 'knowledge-finalizer';

export const createWriterPrompt = ({ prompt }: Dispatch): string =>
  [
    `You are claw-kit's ${ROLE}. This is a new assignment: reuse no materials or plan of an earlier one.`,
    'knowledge.materials returns the plan.create call to make, as planCreate. The assignment ends when that plan is done.',
    `\n${prompt}`,
  ].join('\n');

export async function getWriter(scope: AgentScope, dispatch: Dispatch): Promise<Worker> {
  const agentOptions = await resolveAgentOptions(scope, dispatch);
  return getChildWorker(scope, ROLE, { agentOptions, delivery: 'caller' });
}

/** Sends `plan.leave` for a plan that a stopped writer left open, under the parent's sandbox policy. */
export async function leaveWriterPlan({ launcher }: AgentScope, writerId: string): Promise<void> {
  const connection = new Connection(new Launcher(launcher.workdir, writerId, launcher.sandbox));
  try {
    await connection.request('plan.leave', {});
  } catch (error) {
    if (getErrorCode(error) !== 'CURRENT_PLAN_REQUIRED') throw error;
  } finally {
    await connection.close('explicit');
  }
}

/**
 * Omits a `reasoningEffort` that the model does not support, because dsh would fail the request. DeepSeek models do not
 * support claw's default, `medium`.
 */
async function resolveAgentOptions(
  { ctx, agent }: AgentScope,
  { model, reasoningEffort }: Dispatch,
): Promise<AgentOptions | undefined> {
  const modelOptions = model ? { model } : undefined;
  const route = { ...agent.options, ...agent.session.requestHeader()?.config, ...modelOptions };
  if (!reasoningEffort || !route.provider || !route.model) return modelOptions;
  const modelInfo = await ctx.get('llm')?.resolveModelInfo(route.provider, route.model);
  const isEffortSupported = modelInfo?.reasoning?.efforts.some(({ id }) => id === reasoningEffort);
  return isEffortSupported ? { ...modelOptions, reasoningEffort } : modelOptions;
}
