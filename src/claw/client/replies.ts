import { ClawError } from '../errors.js';
import { isJsonObject, type JsonObject } from '../json.js';

export type Task = { id?: number; title: string; status?: string; detail?: string };

export interface Plan {
  title?: string;
  knowledgeCapture?: boolean;
  status: string;
  goal?: { text?: string };
  tasks?: Task[];
  references?: { path: string }[];
}

export interface Guidance {
  stage?: string;
  summary?: string;
  nextsteps?: string[];
  notes?: string;
  nextTask?: Task;
  commandHints?: string[];
  askUser?: unknown;
}

/** The state of a plan, as returned by mutations and by `claw context`. */
export interface PlanState {
  planPath?: string;
  planStatus?: string;
  planSummary?: string;
  planView?: { collapsedSummary?: string };
  workflowGuidance?: Guidance;
}

/** A plan and its subplans share these values. */
type PlanReference = { taskName: string; taskPath?: string };

export interface Output extends PlanState, Partial<Plan>, JsonObject {
  plan?: Plan;
  results?: JsonObject[];
  unavailable?: { code: string };
  currentPlan?: PlanReference;
  previousCurrentPlan?: PlanReference;
  operationChain?: {
    status: string;
    completedOperations: number;
    remainingOperations: number;
    failedOperation?: { error: { message: string } };
  };
}

export interface Reply {
  ok: true;
  command: string;
  output: Output;
  hostActions?: unknown[];
  postCommitEffects?: { type: string; taskName?: string }[];
  knowledgeDispatch?: JsonObject;
}

export interface Failure {
  ok?: false;
  error: { code: string; message: string; effect?: 'none' | 'partial' | 'committed' | 'unknown' };
}

export interface ProjectContext extends JsonObject {
  project?: { projectName?: string };
  activeWorkflow?: PlanState;
  startupRecovery?: { versionSync?: { message?: string } };
  searchGuidance?: string;
  protocolCheck?: { ok?: boolean };
}

export const isFailure = (value: JsonObject): value is JsonObject & Failure =>
  isJsonObject(value.error) && typeof value.error.code === 'string';

export const isReplyTo = (command: string, value: JsonObject): value is JsonObject & Reply =>
  value.ok === true && value.command === command;

/** claw also sets `outcome: "unknown"` on errors that changed nothing, so only `effect` indicates a write. */
export function toClawError({ error: { code, message, effect = 'none' } }: Failure): ClawError {
  if (effect === 'none') return new ClawError(code, message);
  return new ClawError(
    code,
    `${message} (effect: ${effect}) Check with plan.show before repeating it.`,
    true,
  );
}
