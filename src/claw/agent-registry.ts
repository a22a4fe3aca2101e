import { type AgentScope, createAgentScope } from './agent-scope.js';
import { AssignmentQueue } from './delegation/assignment-queue.js';
import type { Agent, Context } from './dsh.js';
import { logWarning } from './errors.js';
import { waitWithTimeout } from './timeout.js';
import { Workflow } from './workflow/workflow.js';
import { getWorkdir } from './workspace.js';

export interface LiveAgent extends AgentScope {
  readonly workflow: Workflow;
  /** Resolves when the plan is restored, or after `RESTORE_TIMEOUT_MS`, so that a slow claw cannot block a turn. */
  readonly restored: Promise<unknown>;
  /** Creates the queue on the first call, because that reads the stored assignments. */
  getAssignmentQueue(): AssignmentQueue;
}

const RESTORE_TIMEOUT_MS = 5000;

/** Owns the plugin's state for each dsh agent, from the agent's creation to its disposal. */
export class AgentRegistry {
  readonly #entries = new Map<string, LiveAgent & { abortController: AbortController }>();

  constructor(readonly ctx: Context) {}

  findAgent(agentId = ''): LiveAgent | undefined {
    return this.#entries.get(agentId);
  }

  listAgents(): LiveAgent[] {
    return [...this.#entries.values()];
  }

  /** The first call for `agent` restores its plan and pending closeouts. Returns undefined if it has no workdir. */
  getOrRestore(agent: Agent): LiveAgent | undefined {
    const existing = this.#entries.get(agent.id);
    if (existing?.agent === agent) return existing;
    if (existing) void this.release(existing.agent);
    const workdir = getWorkdir(this.ctx, agent);
    if (!workdir) return undefined;
    const abortController = new AbortController();
    const scope = createAgentScope(this.ctx, agent, workdir, abortController.signal);
    const workflow = new Workflow(scope);
    const restoring = workflow.restore().catch((error: unknown) => {
      if (!scope.signal.aborted) logWarning('cannot restore the plan', scope.launcher.translateDenial(error));
    });
    const restored = waitWithTimeout(restoring, RESTORE_TIMEOUT_MS);
    let queue: AssignmentQueue | undefined;
    const getAssignmentQueue = (): AssignmentQueue => (queue ??= new AssignmentQueue({ ...scope, workflow }));
    const entry = { ...scope, workflow, restored, getAssignmentQueue, abortController };
    this.#entries.set(agent.id, entry);
    return entry;
  }

  async release(agent: Agent, reason: 'explicit' | 'plugin-dispose' = 'explicit'): Promise<void> {
    const entry = this.#entries.get(agent.id);
    if (entry?.agent !== agent) return;
    this.#entries.delete(agent.id);
    entry.abortController.abort();
    await entry.connection.close(reason);
  }
}
