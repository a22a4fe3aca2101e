import { tryOrUndefined } from '../../os/try.js';
import type { TapDialer } from '../../transport/dialer.js';
import type { Ask, AskResult } from '../../transport/records.js';
import type { Context, QuestionRequest, Session } from '../dsh.js';
import { registerQuestionProvider } from '../versions.js';

const QUESTION_TOOL = { name: 'ask_user_question', package: '@deepseek-ai/dsh-tool-ask-user' };

interface ToolPlugin {
  inject: string[];
  Config?(raw: object): object;
  apply(ctx: Context, config?: object): void;
}

/** Sends `ask` records to the host and tracks them: questions, a subagent's permission requests, and tool reports. */
export class HostRequests {
  readonly #pendingRequests = new Map<number, { tap: TapDialer; finish(result: AskResult): void }>();
  #lastId = 0;

  constructor(
    private readonly ctx: Context,
    private readonly getTap: (session: Session) => TapDialer | undefined,
  ) {
    ctx.on('user-questions/request', (request, next) =>
      this.#findActiveTap(request.agent?.session) ? this.#askQuestions(request) : next(),
    );
    ctx.on('approval/request', async ({ agent, callId, signal }, next) => {
      // dsh's ACP server sends the permission requests of top-level sessions.
      if (agent.session.header.origin !== 'subagent' || callId === undefined) return next();
      const request: Ask = { kind: 'approval', sessionId: agent.session.id, callId };
      return (await this.sendRequest(agent.session, request, signal)) ?? next();
    });
  }

  /** Adds dsh's question tool if the profile lacks it. Call this after dsh has loaded its plugins. */
  async mountQuestionTool(): Promise<void> {
    registerQuestionProvider(this.ctx, (request) => this.#askQuestions(request));
    if (this.ctx.get('tools')?.get(QUESTION_TOOL.name)) return;
    // A patch row would be simpler, but before 0.4 a row that names a missing package terminates dsh.
    const tool = await this.ctx.get('loader')?.import<ToolPlugin>(QUESTION_TOOL.package);
    if (tool)
      await this.ctx.inject(
        tool.inject,
        (ctx) => void tryOrUndefined(() => tool.apply(ctx, tool.Config?.({}))),
      );
  }

  resolveRequest(id: number, result: AskResult): void {
    this.#pendingRequests.get(id)?.finish(result);
  }

  /** Resolves the pending requests of `stoppedTap` with `null`, so that their tools stop waiting. */
  dismissRequests(stoppedTap: TapDialer): void {
    for (const { tap, finish } of this.#pendingRequests.values()) if (tap === stoppedTap) finish(null);
  }

  /** Undefined if the session's tap has stopped, or if no host has connected to it. */
  #findActiveTap(session: Session | undefined): TapDialer | undefined {
    const tap = session && this.getTap(session);
    return tap?.stopped || tap?.isUndialled ? undefined : tap;
  }

  async #askQuestions({ questions, agent, signal }: QuestionRequest): Promise<unknown> {
    const sessionId = agent?.session.id ?? '';
    const answers = await this.sendRequest(
      agent?.session,
      { kind: 'questions', sessionId, questions },
      signal,
    );
    // dsh turns this into the tool's error, which the model reads.
    if (!answers) throw new Error('The user gave no answer. Stop and wait for their next message.');
    return { answers };
  }

  sendRequest(session: Session | undefined, request: Ask, signal?: AbortSignal): Promise<AskResult> {
    const tap = this.#findActiveTap(session);
    if (!tap || signal?.aborted) return Promise.resolve(null);
    const id = ++this.#lastId;
    return new Promise((resolve) => {
      const withdrawRequest = (): void => {
        tap.send(['withdraw', id]);
        this.resolveRequest(id, null);
      };
      const finish = (result: AskResult): void => {
        this.#pendingRequests.delete(id);
        signal?.removeEventListener('abort', withdrawRequest);
        resolve(result);
      };
      this.#pendingRequests.set(id, { tap, finish });
      signal?.addEventListener('abort', withdrawRequest);
      tap.send(['ask', id, request]);
    });
  }
}
