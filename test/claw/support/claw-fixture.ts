import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterAll, afterEach, beforeAll } from 'vitest';
import which from 'which';
import { createClawEnv, installClaw } from '../../../fixtures/claw/install.js';
import { cacheDirectory } from '../../../fixtures/dsh/install.js';
import { createHome } from '../../../fixtures/home.js';
import { RawClient } from '../../../fixtures/raw-client.js';
import { type ScriptedModel, startModel } from '../../../src/self-test/model/server.js';
import { cliCommand } from '../../support/environment.js';
import { dsh } from '../../support/real-dsh.js';
import { AgentModel } from './agent-model.js';
import { createProject } from './project.js';

const WORKER_PATTERN = /You are claw-(?:kit's )?(researcher|feature-architect|knowledge-finalizer)/;

const getPathWithoutClaw = () =>
  process.env.PATH.split(delimiter)
    .filter((path) => !which.sync('claw', { path, nothrow: true }))
    .join(delimiter);

/**
 * Runs one `hnx-tap acp --claw` on real dsh for a whole suite. Each test opens its own project and session in it.
 *
 * `claw` is a `ClawKind`, or false to leave `binDirectory` empty. `rows` are patch rows for dsh. `prepare(home, env)`
 * runs before dsh starts.
 */
export function useClawFixture({ claw = 'any', rows = [], prepare } = {}) {
  const agentModels = new Map();
  const openSessions = [];
  let sessionCount = 0;
  let model: ScriptedModel;
  const getAgentModel = (name) => agentModels.getOrInsertComputed(name, () => new AgentModel());

  function routeRequest(request) {
    const text = JSON.stringify(request.messages);
    if (/answer \\"ready\\"/.test(text) && !/assignment \w{64}/.test(text)) return ['ready'];
    const name = /#parent\d+/.exec(text)?.[0] ?? WORKER_PATTERN.exec(text)?.[1];
    return name ? getAgentModel(name).handleRequest(request) : ['OK'];
  }

  async function startDsh() {
    const patch = join(clawFixture.home.home, 'rows.json');
    writeFileSync(patch, JSON.stringify(rows));
    const command = [...cliCommand, 'acp', '--claw', ...(rows.length > 0 ? ['--', '--patch', patch] : [])];
    clawFixture.client = new RawClient(command, { cwd: clawFixture.home.project, env: clawFixture.env });
    await clawFixture.client.initialize();
  }

  const clawFixture = {
    binDirectory: '',

    /** Returns the model of the subagent with the given role. */
    getWorker: getAgentModel,

    /** The next `openSession` starts another dsh. */
    async stopDsh() {
      await clawFixture.client?.stop();
      clawFixture.client = undefined;
    },

    /** Opens a session in a new project, and starts a turn. `prepare(project)` runs before the session is created. */
    async openSession({ settings, prepare } = {}) {
      if (!clawFixture.client) await startDsh();
      const project = createProject(clawFixture.home.home, settings);
      await prepare?.(project);
      const id = await clawFixture.client.newSession(project.directory);
      const tag = `#parent${++sessionCount}`;
      const parent = Object.assign(getAgentModel(tag), project, {
        id,
        sendPrompt(text = tag) {
          // Most turns are still running when their test ends.
          parent.turn = clawFixture.client.prompt(id, text).catch((error) => error);
        },
        cancel: () => clawFixture.client?.send({ method: 'session/cancel', params: { sessionId: id } }),
        setMode: (modeId) => clawFixture.client.request('session/set_mode', { sessionId: id, modeId }),
        /** Returns the message text that the ACP client has received, including notices. */
        getOutputText: () => clawFixture.client.getText(id),
        /** Returns each plan update that the ACP client has received, as `status:title` strings. */
        getPlanUpdates: () =>
          clawFixture.client
            .getUpdates(id, 'plan')
            .map(({ entries }) => entries.map((entry) => `${entry.status}:${entry.content}`)),
        /** Restarts dsh, resumes the session and starts a turn. */
        async restart() {
          await clawFixture.stopDsh();
          for (const name of agentModels.keys()) if (name !== tag) agentModels.delete(name);
          if (parent.hasPendingRequest) await parent.sendReply('Too late.');
          await startDsh();
          await clawFixture.client.request('session/resume', {
            sessionId: id,
            cwd: project.directory,
            mcpServers: [],
          });
          parent.sendPrompt();
        },
      });
      openSessions.push(parent);
      parent.sendPrompt();
      return parent;
    },
  };

  beforeAll(async () => {
    model = await startModel();
    model.fallback = routeRequest;
    const home = createHome({ dsh, modelUrl: model.url });
    const binDirectory = join(home.home, 'bin');
    const env = {
      ...home.env,
      ...(claw ? await installClaw(binDirectory, claw) : createClawEnv(binDirectory, getPathWithoutClaw())),
      NODE_COMPILE_CACHE: join(cacheDirectory, 'compile-cache'),
      // No test here uses undo, and snapshots run git around each tool call.
      HNX_NO_SNAPSHOTS: '1',
    };
    Object.assign(clawFixture, { home, binDirectory, env });
    await prepare?.(home, env);
  });

  afterEach(({ task }) => {
    if (task.result?.state === 'fail') console.error(clawFixture.client?.stderr);
    for (const parent of openSessions.splice(0)) parent.cancel();
    agentModels.clear();
  });

  afterAll(async () => {
    await clawFixture.stopDsh();
    await model.close();
    clawFixture.home.remove();
  });

  return clawFixture;
}
