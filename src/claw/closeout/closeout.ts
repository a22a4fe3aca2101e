import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { AgentScope } from '../agent-scope.js';
import type { InboxMessage } from '../dsh.js';
import { ClawError, getErrorCode, getErrorMessage, logFailure } from '../errors.js';
import { hashValues, type JsonObject } from '../json.js';
import type { RecordStore } from '../record-store.js';
import {
  decodeDispatch,
  openDispatchStore,
  type PendingDispatch,
  type StoredDispatch,
} from './dispatch-store.js';
import { createWriterPrompt, getWriter, leaveWriterPlan } from './writer.js';

const MAX_ATTEMPTS = 3;
// claw installs this skill in the project. Only the user can invoke it.
const CAPTURE_SKILL = '.agents/skills/knowledge-capture/SKILL.md';

const describePlan = (title?: string): string => (title ? `the plan "${title}"` : 'the plan');

/** Sends one parent agent's knowledge dispatches to its writer, sequentially and in FIFO order. */
export class Closeout {
  readonly #store: RecordStore<PendingDispatch>;
  readonly #pending: PendingDispatch[];
  readonly #writerIds = new Set<string>();
  #active?: { record: PendingDispatch; writerId?: string };
  #isDraining = false;

  constructor(readonly scope: AgentScope) {
    this.#store = openDispatchStore(scope.agent.id);
    this.#pending = this.#store.loadAll();
  }

  /** The prompt stays open while this is true. Otherwise `hnx-tap run` would stop dsh while the writer runs. */
  get isBusy(): boolean {
    return this.#isDraining;
  }

  get hasPending(): boolean {
    return this.#pending.length > 0;
  }

  /** Stores and queues a reply's `knowledgeDispatch`. Returns the tool result's `dispatch` field. Never throws. */
  enqueue(fields: JsonObject): JsonObject {
    const dispatch = decodeDispatch(fields as JsonObject & StoredDispatch);
    try {
      // `id` becomes a file name outside the sandbox, so claw's `dispatchId` is hashed.
      const id = hashValues(fields.dispatchId);
      const createdAt = Math.max(Date.now(), (this.#pending.at(-1)?.createdAt ?? 0) + 1);
      const record: PendingDispatch = { id, createdAt, attemptCount: 0, dispatch };
      if (fields.schemaVersion !== 2 || typeof dispatch.prompt !== 'string') {
        const message = `claw sent a closeout of schemaVersion ${fields.schemaVersion}, but hnx-tap supports only 2. Update hnx-tap.`;
        throw new ClawError('CLAW_DISPATCH_UNSUPPORTED', message);
      }
      if (!this.#pending.some((pending) => pending.id === id)) {
        this.#store.save(record);
        this.#pending.push(record);
      }
    } catch (error) {
      this.reportFailure(getErrorMessage(error), dispatch.sourcePlanTitle);
      const guidance = `${getErrorMessage(error)} The plan itself has ended. Do not run the closeout yourself.`;
      return { ok: false, code: getErrorCode(error), guidance };
    }
    this.startPending();
    return { ok: true, queued: true, position: this.#pending.length };
  }

  /** Starts the pending dispatches, unless the writer is running or the sandbox would deny its writes. */
  startPending(): void {
    if (this.#isDraining || !this.hasPending) return;
    this.#isDraining = true;
    void logFailure('cannot run a closeout', async () => {
      try {
        await this.#drainQueue();
      } finally {
        this.#isDraining = false;
      }
    });
  }

  /**
   * Handles the completion of a subagent's root plan. If the subagent is the writer, the active dispatch is finished.
   */
  handlePlanCompleted(subagentId: string): void {
    if (this.#active?.writerId === subagentId) this.#removeRecord(this.#active.record);
  }

  /**
   * True if the message is the writer's final answer. dsh sends a resumed child's answer to the parent, which would
   * cost a model request and replace the parent's answer.
   */
  isWriterNotice({ source }: InboxMessage): boolean {
    return source?.kind === 'subagent-settled' && this.#writerIds.has(source.senderSessionId ?? '');
  }

  /** Notifies the user that a plan's closeout will not run, and how to record the knowledge manually. */
  reportFailure(cause: string, planTitle?: string): void {
    const remedy = existsSync(join(this.scope.launcher.stateDirectory.root, CAPTURE_SKILL))
      ? 'send /knowledge-capture'
      : 'ask the model to write it to .claw/truth';
    this.scope.emitNotice(
      `The knowledge of ${describePlan(planTitle)} was not recorded. ${cause} To record it now, ${remedy}.`,
    );
  }

  /** Stops at an interrupted dispatch, so that an older plan's knowledge never overwrites a newer plan's. */
  async #drainQueue(): Promise<void> {
    const { launcher, signal, emitNotice } = this.scope;
    for (let record = this.#pending[0]; record && !launcher.checkWriteAccess(); record = this.#pending[0]) {
      const title = record.dispatch.sourcePlanTitle;
      const interruption =
        record.attemptCount < MAX_ATTEMPTS
          ? await this.#runWriter(record).catch((error: unknown) => getErrorMessage(error))
          : 'dsh exited while the writer was running.';
      this.#active = undefined;
      if (signal.aborted) return;
      if (!this.#pending.includes(record)) continue;
      if (interruption && record.attemptCount < MAX_ATTEMPTS) {
        const retryHint = 'It restarts with your next message.';
        return emitNotice(
          `The closeout of ${describePlan(title)} was interrupted. ${interruption} ${retryHint}`,
        );
      }
      this.#removeRecord(record);
      this.reportFailure(interruption ?? 'The writer stopped before it finished its plan.', title);
    }
  }

  /** Resolves with the cause if the writer was interrupted, or with undefined if it ended its turn normally. */
  async #runWriter(record: PendingDispatch): Promise<string | undefined> {
    const { scope } = this;
    // A missing or unsupported claw does not count as an attempt.
    await scope.launcher.checkVersion();
    if (record.attemptCount > 0)
      scope.emitNotice(
        `Restarting the interrupted closeout of ${describePlan(record.dispatch.sourcePlanTitle)}.`,
      );
    record.attemptCount++;
    this.#store.save(record);
    const writer = await getWriter(scope, record.dispatch);
    if (writer.id) this.#writerIds.add(writer.id);
    const run = await writer.send(createWriterPrompt(record.dispatch));
    this.#active = { record, writerId: run.workerId };
    const stopReason = await run.ended;
    if (this.#pending.includes(record) && !scope.signal.aborted)
      await logFailure("cannot leave a writer's plan", () => leaveWriterPlan(scope, run.workerId));
    return stopReason === 'completed' ? undefined : `The writer's stop reason was "${stopReason}".`;
  }

  #removeRecord(record: PendingDispatch): void {
    if (this.#pending[0] === record) this.#pending.shift();
    this.#store.remove(record);
  }
}
