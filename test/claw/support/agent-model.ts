import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';

const extractText = (content) =>
  typeof content === 'string'
    ? content
    : (content ?? []).map((part) => part.text ?? extractText(part.content)).join('\n');

/** One agent's model, which a test controls one reply at a time. The turn stays open between the replies. */
export class AgentModel {
  #pending;

  /** Resolves with the steps that the test passes to `sendReply`. */
  handleRequest(request) {
    return new Promise((resolve) => {
      this.#pending = { request, resolve };
    });
  }

  get hasPendingRequest() {
    return this.#pending !== undefined;
  }

  async waitForRequest() {
    await expect.poll(() => this.hasPendingRequest, { message: 'dsh sent no model request' }).toBe(true);
    return this.#pending.request;
  }

  /** Returns the text of all messages in the pending request. */
  async readRequestText() {
    return (await this.waitForRequest()).messages.map(({ content }) => extractText(content)).join('\n');
  }

  /** Returns the latest `claw:workflow` context in the pending request. */
  async readSnapshot() {
    return (await this.readRequestText()).split('[claw host]').slice(1).at(-1);
  }

  async sendReply(...steps) {
    await this.waitForRequest();
    const { resolve } = this.#pending;
    this.#pending = undefined;
    resolve(steps);
  }

  /** Replies with `textSteps` and a tool call, and returns the text of the tool's result. */
  async callTool(tool, args, { id = `claw_call_${randomUUID()}`, textSteps = [] } = {}) {
    await this.sendReply(...textSteps, { tool, args, id });
    const parts = (await this.waitForRequest()).messages.flatMap((message) =>
      [message, message.content].flat(),
    );
    return extractText(parts.findLast((part) => (part?.tool_call_id ?? part?.tool_use_id) === id).content);
  }

  /** Calls `claw_run`, and returns its parsed result with `isError`. */
  async callClaw(operation, args, options) {
    const text = await this.callTool('claw_run', { operation, args }, options);
    return { ...JSON.parse(text.slice(text.indexOf('{'))), isError: text.startsWith('Error') };
  }

  async readGoal() {
    return JSON.parse(await this.callTool('get_goal', {})).goal;
  }

  /** Creates and starts a plan without a closeout. Task 1 is the planning task, so `tasks` are numbered from 2. */
  async startPlan(title = 'Greeting', tasks = ['Write', 'Test']) {
    const created = await this.callClaw('plan.create', {
      title,
      goal: `Ship ${title}`,
      knowledge_capture: false,
    });
    expect(created).toMatchObject({ ok: true });
    return this.callClaw('plan.start', {
      requirements: 'Works',
      add_tasks: tasks.map((task) => ({ title: task })),
    });
  }
}
