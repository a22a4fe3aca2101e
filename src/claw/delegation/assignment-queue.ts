import { realpathSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type { AgentScope } from '../agent-scope.js';
import type { ToolCall } from '../dsh.js';
import { ClawError, getErrorCode, getErrorMessage, logFailure } from '../errors.js';
import { hashValues, type JsonObject } from '../json.js';
import type { RecordStore } from '../record-store.js';
import { waitWithTimeout } from '../timeout.js';
import { getRoleWorker, type Worker, type WorkerRun } from '../workers.js';
import type { Workflow } from '../workflow/workflow.js';
import {
  type Assignment,
  type AssignmentRequest,
  openAssignmentStore,
  type Progress,
} from './assignment-store.js';
import { createReport, registerReport, validateDocumentPath } from './report.js';

export type Completion = { assignmentId: string; documentPath?: string } & (
  | { status: 'completed'; result: string }
  | { status: 'failed'; error: string }
);

const MAX_OPEN_ASSIGNMENTS = 32;
const DEFAULT_WAIT_MS = 30_000;

// An `unknown` assignment is neither open nor finished: no call waits for it, but its worker can still complete it.
const isOpen = ({ progress }: Assignment): boolean => ['pending', 'running'].includes(progress.status);
const isFinished = ({ progress }: Assignment): boolean => ['completed', 'failed'].includes(progress.status);

/** Converts an assignment to the result of a `delegate.*` operation. */
function formatAssignment({ id, request, report, progress }: Assignment): JsonObject {
  const { workerId: _, ...state }: JsonObject = progress;
  const commonFields = { ok: true, assignment_id: id, ...state, role: request.role };
  if (!report) return { ...commonFields, output: 'reply' };
  const document = {
    document_path: report.path,
    registration: report.isRegistered ? 'registered' : 'deferred',
  };
  return { ...commonFields, output: 'report', ...(progress.status === 'completed' && document) };
}

function createWorkerPrompt({ id, request, report }: Assignment, workdir: string): string {
  const result = '<your answer>';
  const args = { assignment_id: id, status: 'completed', result, document_path: report?.path };
  return [
    `You are claw-kit's ${request.role} for assignment ${id}. Earlier assignments are over.`,
    `Load the ${request.role === 'researcher' ? 'researcher' : 'feature-architecture'} skill, and follow its part for the worker.`,
    `Workspace: ${workdir}`,
    report ? `Write your report to ${report.path}, and change nothing else.` : 'Change no file.',
    'Do not create a plan, and do not delegate.',
    `Finish by calling claw_run with ${JSON.stringify({ operation: 'delegate.complete', args })}.`,
    'If you cannot do the work, pass the status "failed" and an error instead. Only that call reaches the parent.',
    `\nBrief:\n${request.brief}`,
  ].join('\n');
}

/** One parent agent's assignments, with a FIFO queue per role. */
export class AssignmentQueue {
  readonly #assignments = new Map<string, Assignment>();
  readonly #store: RecordStore<Assignment>;
  readonly #runs = new Map<string, WorkerRun>();
  readonly #queues = { researcher: pLimit(1), 'feature-architect': pLimit(1) };
  /** By assignment id. Each resolves when its assignment is no longer open. */
  readonly #closeSignals = new Map<string, PromiseWithResolvers<void>>();

  constructor(readonly scope: AgentScope & { workflow: Workflow }) {
    this.#store = openAssignmentStore(scope.agent.id);
    for (const assignment of this.#store.loadAll()) {
      // The outcome of an assignment that was running when dsh exited is unknown, so it is not resent.
      if (assignment.progress.status === 'running') assignment.progress.status = 'unknown';
      this.#enqueue(assignment);
    }
  }

  /** Runs one of the parent's `delegate.*` operations. */
  async runOperation(operation: string, input: JsonObject, call: ToolCall): Promise<JsonObject> {
    if (operation === 'delegate.start')
      return this.#startAssignment(call, input as JsonObject & AssignmentRequest);
    const { assignmentId, waitMs = DEFAULT_WAIT_MS } = input as { assignmentId: string; waitMs?: number };
    const assignment = this.#getAssignment(assignmentId);
    if (operation === 'delegate.cancel') this.#cancelAssignment(assignment);
    else await this.#waitForResult(assignment, waitMs, call.signal);
    return formatAssignment(assignment);
  }

  async #startAssignment(
    { callId, signal }: ToolCall,
    { role, brief, output = 'auto' }: AssignmentRequest,
  ): Promise<JsonObject> {
    if (role === 'researcher' && output === 'report')
      throw new ClawError('DELEGATE_RESEARCHER_REPLY_ONLY', 'The researcher role requires output "reply".');
    const { agent, launcher, workflow } = this.scope;
    const writeError = launcher.checkWriteAccess();
    if (writeError && output === 'report') throw writeError;
    const canWriteReport = role === 'feature-architect' && output !== 'reply' && !writeError;
    const planPath = canWriteReport ? (await workflow.refresh(signal)).activeWorkflow?.planPath : undefined;
    const request = { role, brief, output };
    const id = hashValues(agent.id, realpathSync(launcher.workdir), callId);
    const existing = this.#assignments.get(id);
    if (existing && isDeepStrictEqual(existing.request, request)) return formatAssignment(existing);
    if (existing)
      throw new ClawError(
        'DELEGATE_CALL_ID_CONFLICT',
        'Another assignment has this tool call id. Call delegate.start again.',
      );
    if (output === 'report' && !planPath) {
      const message = 'output "report" requires an active plan. Create one first, or use output "reply".';
      throw new ClawError('DELEGATE_REPORT_REQUIRES_ACTIVE_PLAN', message);
    }
    if ([...this.#assignments.values()].filter(isOpen).length >= MAX_OPEN_ASSIGNMENTS)
      throw new ClawError(
        'DELEGATE_PENDING_LIMIT',
        `The limit of ${MAX_OPEN_ASSIGNMENTS} open assignments is reached. Wait for one, or cancel one.`,
      );
    const report = planPath ? createReport(planPath, id, brief) : undefined;
    const createdAt = Date.now();
    const assignment: Assignment = { id, createdAt, request, report, progress: { status: 'pending' } };
    this.#store.save(assignment);
    this.#enqueue(assignment);
    return formatAssignment(assignment);
  }

  async #waitForResult(assignment: Assignment, waitMs: number, signal: AbortSignal): Promise<void> {
    const closeSignal = this.#closeSignals.get(assignment.id);
    if (closeSignal && isOpen(assignment)) await waitWithTimeout(closeSignal.promise, waitMs, signal);
    const { report, progress } = assignment;
    if (progress.status !== 'completed' || !report || report.isRegistered) return;
    report.isRegistered = await registerReport(this.scope.connection, report, signal);
    this.#store.save(assignment);
  }

  #cancelAssignment(assignment: Assignment): void {
    this.#markFailed(assignment, 'DELEGATE_CANCELLED: the parent cancelled it.');
    this.#runs.get(assignment.id)?.stop();
  }

  completeAssignment(workerId: string, { assignmentId, documentPath, ...outcome }: Completion): JsonObject {
    const assignment = this.#getAssignment(assignmentId);
    const { progress, report } = assignment;
    if (progress.status === 'pending' || progress.workerId !== workerId)
      throw new ClawError('DELEGATE_FOREIGN_WORKER', 'You are not the worker of this assignment.');
    const expectedReport = outcome.status === 'completed' ? report : undefined;
    validateDocumentPath(this.scope.launcher.workdir, expectedReport, documentPath);
    const completed = { ...outcome, workerId };
    if (isFinished(assignment) && !isDeepStrictEqual(progress, completed))
      throw new ClawError(
        'DELEGATE_COMPLETION_CONFLICT',
        `The assignment has already ${progress.status}. Do not retry.`,
      );
    this.#saveProgress(assignment, completed);
    return formatAssignment(assignment);
  }

  #getAssignment(id: string): Assignment {
    const assignment = this.#assignments.get(id);
    if (assignment) return assignment;
    throw new ClawError('DELEGATE_NOT_FOUND', `Unknown assignment_id ${id}. Use the id from delegate.start.`);
  }

  #enqueue(assignment: Assignment): void {
    this.#assignments.set(assignment.id, assignment);
    this.#closeSignals.set(assignment.id, Promise.withResolvers());
    const roleQueue = this.#queues[assignment.request.role];
    void logFailure('cannot run an assignment', () => roleQueue(() => this.#runAssignment(assignment)));
  }

  #saveProgress(assignment: Assignment, progress: Progress): void {
    this.#store.save({ ...assignment, progress });
    assignment.progress = progress;
    if (!isOpen(assignment)) this.#closeSignals.get(assignment.id)?.resolve();
  }

  #markFailed(assignment: Assignment, error: string): void {
    if (!isFinished(assignment))
      this.#saveProgress(assignment, { ...assignment.progress, status: 'failed', error });
  }

  async #runAssignment(assignment: Assignment): Promise<void> {
    const { id, request } = assignment;
    const shouldRun = (): boolean => assignment.progress.status === 'pending' && !this.scope.signal.aborted;
    if (!shouldRun()) return;
    let worker: Worker;
    try {
      worker = await getRoleWorker(this.scope, request.role);
    } catch (error) {
      return this.#markFailed(
        assignment,
        `${getErrorCode(error, 'DELEGATE_WORKER_UNAVAILABLE')}: ${getErrorMessage(error)}`,
      );
    }
    if (!shouldRun()) return;
    this.#saveProgress(assignment, { status: 'running', workerId: worker.id });
    let run: WorkerRun;
    try {
      run = await worker.send(createWorkerPrompt(assignment, this.scope.launcher.workdir));
    } catch (error) {
      const unknownProgress = {
        status: 'unknown',
        workerId: worker.id,
        error: getErrorMessage(error),
      } as const;
      if (isOpen(assignment)) this.#saveProgress(assignment, unknownProgress);
      return;
    }
    if (isOpen(assignment)) this.#saveProgress(assignment, { status: 'running', workerId: run.workerId });
    else if (assignment.progress.status === 'failed') run.stop();
    this.#runs.set(id, run);
    await run.ended;
    this.#runs.delete(id);
    if (this.scope.signal.aborted) return;
    this.#markFailed(
      assignment,
      'DELEGATE_WORKER_ENDED_WITHOUT_COMPLETE: the subagent stopped without a result.',
    );
  }
}
