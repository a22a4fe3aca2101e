import { isDeepStrictEqual } from 'node:util';
import type { AgentScope } from '../agent-scope.js';
import type { Output, Plan, ProjectContext, Reply } from '../client/replies.js';
import { Closeout } from '../closeout/closeout.js';
import { attachConversation } from '../closeout/conversation.js';
import { isSubagent } from '../dsh.js';
import { ClawError, getErrorMessage, logFailure, logWarning } from '../errors.js';
import { type JsonObject, pickKeys, readJsonFile } from '../json.js';
import { waitWithTimeout } from '../timeout.js';
import { findProjectRoot } from '../workspace.js';
import { PlanGoal } from './goal.js';
import { translateCommands, translateGuidance } from './hints.js';
import { HostActions } from './host-actions.js';
import { Maintenance } from './maintenance.js';
import { formatEditOutcome, formatOutput } from './result.js';
import { KnowledgeSearch } from './search.js';
import { NO_PLAN_TEXT, renderSnapshot } from './snapshot.js';

const READ_OPERATIONS = ['plan.show', 'search'];
const OPERATIONS_WITHOUT_GUIDANCE = ['plan.show', 'plan.resume', 'plan.leave'];

/** True if `operation` made a different root plan current. */
function isPlanReplaced(operation: string, { currentPlan, previousCurrentPlan }: Output): boolean {
  if (operation !== 'plan.resume' || !previousCurrentPlan) return operation === 'plan.create';
  const keys = ['taskName', 'taskPath'];
  return !isDeepStrictEqual(pickKeys(currentPlan ?? {}, keys), pickKeys(previousCurrentPlan, keys));
}

/** Runs one agent's plan, search and knowledge operations, and maintains its snapshot. */
export class Workflow {
  readonly goal: PlanGoal;
  readonly closeout: Closeout;
  readonly #hostActions: HostActions;
  readonly #search: KnowledgeSearch;
  readonly #maintenance: Maintenance;
  #projectContext: ProjectContext = {};
  /** Rendered whenever `#projectContext` changes, so that rendering cannot fail while dsh assembles a prompt. */
  snapshot = '';

  constructor(readonly scope: AgentScope) {
    this.goal = new PlanGoal(scope);
    this.closeout = new Closeout(scope);
    this.#hostActions = new HostActions(scope, this.goal);
    this.#search = new KnowledgeSearch(scope.launcher);
    this.#maintenance = new Maintenance(scope, this.#search);
    this.#setProjectContext({});
  }

  /** True while background work is running that would be lost if dsh exited. */
  get isBusy(): boolean {
    return this.closeout.isBusy || this.#maintenance.isBusy;
  }

  async restore(): Promise<void> {
    const { project } = await this.refresh();
    // The cleanup archives old plans, and a pending dispatch refers to its plan by path.
    if (project && !isSubagent(this.scope.agent) && !this.closeout.hasPending)
      this.#maintenance.startDailyCleanup();
  }

  handleIdle(): void {
    this.goal.handleIdle(this.#projectContext.activeWorkflow?.planStatus === 'process.active');
  }

  getUnfinishedReason(): string | undefined {
    const plan = this.#projectContext.activeWorkflow;
    const reason = /active|wait/.test(plan?.planStatus ?? '') ? 'is paused' : 'has not been started';
    return (
      plan && `The plan is unfinished: "${plan.planSummary ?? plan.planView?.collapsedSummary}" ${reason}.`
    );
  }

  #setProjectContext(context: ProjectContext): void {
    // A subagent works from its brief, so it must not be prompted to create a plan.
    const shouldOmitSnapshot = isSubagent(this.scope.agent) && !context.activeWorkflow;
    this.snapshot = shouldOmitSnapshot ? '' : renderSnapshot(context);
    this.#projectContext = context;
  }

  /**
   * Reads the project context from claw. Outside a project, claw is not run, because it would treat `~/.claw` as one.
   */
  async refresh(signal: AbortSignal = this.scope.signal): Promise<ProjectContext> {
    const { launcher } = this.scope;
    if (!findProjectRoot(launcher.workdir)) return {};
    const previousContext = this.#projectContext;
    const context: ProjectContext = launcher.checkWriteAccess()
      ? { activeWorkflow: await this.#readCurrentPlan(signal) }
      : await launcher.runCommand(['context', '--host', 'dsh'], { signal });
    // If an operation finished during the read, its state is newer.
    if (this.#projectContext === previousContext) this.#setProjectContext(context);
    return context;
  }

  async getContextResult(signal: AbortSignal): Promise<JsonObject> {
    const { activeWorkflow: plan, searchGuidance, ...rest } = await this.refresh(signal);
    return {
      ok: true,
      command: 'context',
      ...rest,
      ...(plan
        ? { activeWorkflow: { ...plan, workflowGuidance: translateGuidance(plan.workflowGuidance) } }
        : { session: { boundPlan: false, note: NO_PLAN_TEXT } }),
      searchGuidance: searchGuidance && translateCommands(searchGuidance),
    };
  }

  async runOperation(operation: string, input: JsonObject, signal: AbortSignal): Promise<JsonObject> {
    const { launcher } = this.scope;
    const writeError = launcher.checkWriteAccess();
    if (writeError && !READ_OPERATIONS.includes(operation)) throw writeError;
    if (operation !== 'plan.create' && !findProjectRoot(launcher.workdir))
      throw new ClawError('CLAW_DIR_NOT_FOUND', 'This directory has no .claw. plan.create creates it.');
    let output: Output | undefined;
    if (operation === 'search') output = await this.#search.search(input, signal);
    else if (operation === 'search.index.refresh') output = await this.#search.refreshIndex(signal);
    else if (writeError) output = await this.#readCurrentPlan(signal);
    else return this.#runInSession(operation, input, signal);
    if (!output) throw new ClawError('CURRENT_PLAN_REQUIRED', 'This session has no plan.');
    return { ok: true, command: operation, ...formatOutput(operation, input, output) };
  }

  /**
   * Reads the plan without writing. A session process writes, and so does `claw context` in an older claw's project.
   */
  async #readCurrentPlan(signal: AbortSignal): Promise<Output | undefined> {
    const { planPath } = await this.scope.launcher
      .runCommand(['plan', 'show'], { signal })
      .catch((error): JsonObject => {
        // claw has no distinct error code for this case.
        if (/No plan is bound/.test(getErrorMessage(error))) return {};
        throw error;
      });
    if (typeof planPath !== 'string') return undefined;
    const plan = readJsonFile(planPath) as Plan | undefined;
    if (!plan || plan.status.startsWith('end.')) return undefined;
    return { planPath, planStatus: plan.status, planSummary: plan.title, plan };
  }

  async #runInSession(operation: string, input: JsonObject, signal: AbortSignal): Promise<JsonObject> {
    const { connection, agent } = this.scope;
    const sentAt = new Date();
    const pendingReply = connection.request(operation, input, signal);
    // The count includes this request. If it increases later, another request needs the process.
    const { requestsStarted } = connection.getStatus();
    let reply = await pendingReply.catch((error: unknown) => this.#recoverAndRethrow(error, signal));
    if (operation === 'knowledge.materials') reply = await attachConversation(this.scope, reply);
    this.#maintenance.trackRefreshes(reply, sentAt);
    // A writer's own plan must not start another writer.
    const knowledgeDispatch = isSubagent(agent) ? undefined : reply.knowledgeDispatch;
    const dispatch = knowledgeDispatch && this.closeout.enqueue(knowledgeDispatch);
    const { currentPlan, planStatus } = reply.output;
    const hasPlanEnded = operation === 'plan.leave' ? !currentPlan : planStatus?.startsWith('end.') === true;
    const effects = this.#hostActions.apply(reply.hostActions ?? [], isPlanReplaced(operation, reply.output));
    const output = await this.#updateGuidance(operation, reply.output, hasPlanEnded, signal);
    if (hasPlanEnded) {
      const closed = this.#maintenance.waitUntilIdle().then(async () => {
        const isUnused = connection.getStatus().requestsStarted === requestsStarted;
        if (isUnused && operation === 'plan.done') await connection.close('plan.done');
      });
      // dsh disposes a subagent, and so its claw process, as soon as its turn ends.
      if (isSubagent(agent)) await waitWithTimeout(closed, undefined, signal);
    }
    return {
      ...formatEditOutcome(output),
      command: operation,
      // Precedes the output, so that a truncated result still includes it.
      dispatch,
      ...formatOutput(operation, input, output),
      ...effects,
    };
  }

  /** Rethrows `error`. If the request may have been applied, first reloads the plan. The request is never resent. */
  async #recoverAndRethrow(error: unknown, signal: AbortSignal): Promise<Reply> {
    if (!(error instanceof ClawError && error.mayHaveApplied)) throw error;
    const recovery = logFailure('cannot read the plan', async () => {
      const previous = this.#projectContext.activeWorkflow;
      const { activeWorkflow } = await this.refresh();
      if (!previous?.planPath) return;
      // The lost reply contained the actions that complete the goal. Without them, dsh would keep starting rounds.
      if (!activeWorkflow && !signal.aborted) this.#hostActions.apply([], true);
      // It also contained the only copy of a completed plan's dispatch.
      const { status, title, knowledgeCapture } = (readJsonFile(previous.planPath) ?? {}) as Partial<Plan>;
      if (status === 'end.completed' && knowledgeCapture !== false && !isSubagent(this.scope.agent))
        this.closeout.reportFailure("claw's reply was lost.", title);
    });
    await waitWithTimeout(recovery, undefined, signal);
    throw error;
  }

  /** Updates the snapshot, and adds the guidance that some replies omit. */
  async #updateGuidance(operation: string, output: Output, hasPlanEnded: boolean, signal: AbortSignal) {
    if (hasPlanEnded || output.workflowGuidance) {
      this.#setProjectContext({ ...this.#projectContext, activeWorkflow: hasPlanEnded ? undefined : output });
      return operation === 'plan.leave' ? { planStatus: 'end.leave', ...output } : output;
    }
    if (!OPERATIONS_WITHOUT_GUIDANCE.includes(operation)) return output;
    // The operation has succeeded, so a failed refresh is only logged.
    const context = await this.refresh(signal).catch((error: unknown) =>
      logWarning('cannot read the plan', error),
    );
    return { ...context?.activeWorkflow, ...output };
  }
}
