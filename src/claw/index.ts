import { fileURLToPath } from 'node:url';
import { AgentRegistry } from './agent-registry.js';
import { DEFAULT_TIMEOUTS, LIFECYCLE_CHANNEL } from './client/connection.js';
import type { Agent, Context, Services } from './dsh.js';
import { logFailure } from './errors.js';
import { createSkillProvider } from './skills.js';
import { createClawRunTool } from './tool/definition.js';

export const name = 'hnx-claw';

// The bundle and `--claw` can load two copies of this module, which share only the global object.
const MOUNTED = Symbol.for('hnx-tap.claw.mounted');
const globalState = globalThis as { [MOUNTED]?: boolean };

const SNAPSHOT_NAME = 'claw:workflow';
const PROMPT_SECTION =
  'claw_run keeps plans and tasks for work of several steps. Load the using-claw-kit skill before you first use it. While a claw plan is active, leave the goal and the todo list to claw_run.';
const LOOPBACK_PATTERN = /^(127(\.\d+){3}|::1|localhost)$/;
const NOT_LOOPBACK_ERROR = {
  code: 'internal',
  message: 'The report is served only on loopback.',
  details: {},
};

function mountPlugin(ctx: Context): void {
  const agents = new AgentRegistry(ctx);
  const findWorkflow = (agentId?: string) => agents.findAgent(agentId)?.workflow;
  ctx.effect(() => {
    globalState[MOUNTED] = true;
    return () => {
      globalState[MOUNTED] = false;
      return Promise.all(agents.listAgents().map(({ agent }) => agents.release(agent, 'plugin-dispose')));
    };
  });
  // Every dsh version emits this event, unlike `agent/session-start`.
  ctx.on(
    'agent/created',
    ({ agent }) => void logFailure('cannot restore the agent', () => agents.getOrRestore(agent)),
  );
  ctx.on('agent/disposed', ({ agent }) => void agents.release(agent));
  ctx.on('agent/inbox/inserted', ({ agent, message }) => {
    if (findWorkflow(agent.id)?.closeout.isWriterNotice(message))
      void logFailure("cannot drop the writer's notice", () => agent.inbox.remove(message.id));
  });
  // Returning `false` would prevent dsh from calling the remaining listeners.
  ctx.on('hnx/busy', (agent) => findWorkflow(agent.id)?.isBusy || undefined);
  ctx.on('hnx/unfinished', (agent) => findWorkflow(agent.id)?.getUnfinishedReason());
  ctx.on('agent/status', ({ agent, status }) => {
    if (status === 'idle')
      void logFailure('cannot update the goal', () => findWorkflow(agent.id)?.handleIdle());
  });
  ctx.on('session/event', ({ id }, event) => {
    findWorkflow(id)?.goal.handleEvent(event);
    // Pending closeouts start with the next user message, under that prompt's sandbox mode, and not on session load.
    if (event.type === 'user/message' && event.data.source?.kind === 'user')
      findWorkflow(id)?.closeout.startPending();
    // The sandbox mode of a process is fixed when it is spawned.
    if (event.type === 'sandbox/mode') void agents.findAgent(id)?.connection.close('explicit');
  });

  /** If a required service is missing or `register` throws, only that feature is disabled. */
  const addFeature = <Name extends keyof Services>(
    featureName: string,
    requiredServices: Name[],
    register: (scope: Context & Pick<Services, Name>) => unknown,
  ): unknown =>
    ctx.inject(
      requiredServices,
      (scope) => void logFailure(`running without ${featureName}`, () => register(scope)),
    );

  addFeature('the claw_run tool', ['tools'], ({ tools }) => tools.register(createClawRunTool(agents)));

  addFeature('the workflow snapshot', ['systemPrompt'], (scope) => {
    scope.systemPrompt.section({ name: 'tool:claw', order: 115, text: PROMPT_SECTION });
    const getSnapshotText = ({ agent }: { agent?: Agent }): string => findWorkflow(agent?.id)?.snapshot ?? '';
    scope.systemPrompt.context({ name: SNAPSHOT_NAME, order: 60, text: getSnapshotText });
    // The `text` callback is synchronous. This event is not, so the first model request can wait for the restored plan.
    scope.on('system-prompt/assemble', async ({ contexts }, { agent }, next) => {
      await logFailure('cannot restore the plan', () => agent && agents.getOrRestore(agent)?.restored);
      for (const entry of contexts) if (entry.name === SNAPSHOT_NAME) entry.text = getSnapshotText({ agent });
      return next();
    });
  });

  addFeature('the skills', ['skills'], ({ skills }) =>
    skills.registerProvider(() => createSkillProvider(fileURLToPath(new URL('../skills', import.meta.url)))),
  );

  addFeature('the lifecycle report', ['connection', 'webServer'], (scope) =>
    serveLifecycleReport(scope, agents),
  );
}

function serveLifecycleReport(
  ctx: Context & Pick<Services, 'connection' | 'webServer'>,
  agents: AgentRegistry,
): void {
  const { webServer } = ctx;
  // From dsh 0.1.5, `rpc.handle` reads `webServer` from the calling context, and finds it only as a plain property.
  const { connection } = ctx.extend({ webServer });
  const handleRequest = async (): Promise<object> => {
    // Only dsh 0.1.0-rc.8 enforces `authority`, so the bound address is checked too.
    if (!LOOPBACK_PATTERN.test(webServer.host)) return { ok: false, error: NOT_LOOPBACK_ERROR };
    const sessions = agents.listAgents().map((liveAgent) => liveAgent.connection.getStatus());
    return { ok: true, value: { schemaVersion: 1, idleTimeoutMs: DEFAULT_TIMEOUTS.idleMs, sessions } };
  };
  connection.rpc.handle(LIFECYCLE_CHANNEL, handleRequest, { authority: 'loopback' });
}

/** Never throws and declares no `inject`: up to 0.1.5, dsh exits on a plugin error or an unsatisfied `inject`. */
export function apply(ctx: Context): void {
  if (!globalState[MOUNTED]) void logFailure('cannot mount the plugin', () => mountPlugin(ctx));
}
