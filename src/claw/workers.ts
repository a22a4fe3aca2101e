/** Provides the subagents that run one parent agent's jobs. */

import type { AgentScope } from './agent-scope.js';
import {
  type AgentOptions,
  type ChildSpec,
  type Content,
  type Delivery,
  requireService,
  type Subagents,
  type Teams,
} from './dsh.js';
import {
  getMemberTeams,
  listChildren,
  sendToChild,
  startOneShotChild,
  startReusableChild,
} from './dsh-versions.js';
import { ClawError, getErrorMessage, logFailure } from './errors.js';
import { hashValues } from './json.js';
import { waitWithTimeout } from './timeout.js';

/** One job that a subagent is running. */
export interface WorkerRun {
  workerId: string;
  /** Resolves with dsh's stop reason, or with `aborted` after `stop`, a timeout or the parent's disposal. */
  ended: Promise<string>;
  stop(): void;
}

export interface Worker {
  /** Undefined for a one-shot child, which is created by `send`. */
  id?: string;
  send(prompt: string): Promise<WorkerRun>;
}

export interface WorkerOptions {
  agentOptions?: AgentOptions;
  delivery?: Delivery;
}

const SUBAGENT_PROVIDER = 'spawn';
const JOB_TIMEOUT_MS = 30 * 60_000;
const STOP_TIMEOUT_MS = 10_000;

const toTextContent = (text: string): Content => [{ type: 'text', text }];

const getSubagentService = ({ ctx }: AgentScope): Subagents =>
  requireService(ctx, 'subagents', 'NATIVE_SUBAGENTS_UNAVAILABLE');

/** Returns the Team member for `role` if the parent leads a Team, or else the parent's child for `role`. */
export async function getRoleWorker(scope: AgentScope, role: string): Promise<Worker> {
  return (await getTeamWorker(scope, role)) ?? getChildWorker(scope, role);
}

/** Returns the parent's reusable child for `role`. Without session persistence, each job gets a new child. */
export async function getChildWorker(scope: AgentScope, role: string, options: WorkerOptions = {}) {
  const { agentOptions } = options;
  const createSpec = (prompt: string): ChildSpec => ({
    provider: SUBAGENT_PROVIDER,
    label: `claw-${role}`,
    request: { parent: scope.agent, prompt: toTextContent(prompt), ...(agentOptions && { agentOptions }) },
    signal: scope.signal,
  });
  return scope.ctx.get('sessionPersistence')
    ? getReusableWorker(scope, role, options, createSpec)
    : createOneShotWorker(scope, createSpec);
}

function createOneShotWorker(scope: AgentScope, createSpec: (prompt: string) => ChildSpec): Worker {
  const subagents = getSubagentService(scope);
  const send = async (prompt: string): Promise<WorkerRun> => {
    const child = await startOneShotChild(subagents, createSpec(prompt));
    const dispose = (): Promise<void> => logFailure('cannot dispose a subagent', () => child.dispose());
    const stopReason = child.result.then((result) => result.stopReason).catch(() => 'error');
    return { workerId: child.id, ...superviseRun(stopReason.finally(dispose), dispose, scope.signal) };
  };
  return { send };
}

async function getReusableWorker(
  scope: AgentScope,
  role: string,
  { agentOptions, delivery = 'parent' }: WorkerOptions,
  createSpec: (prompt: string) => ChildSpec,
): Promise<Worker> {
  const subagents = getSubagentService(scope);
  const { agent, launcher } = scope;
  // The UUID is deterministic, so the child is found after a restart. A child's sandbox mode is fixed at creation, so
  // each mode has its own child.
  const hash = hashValues(agent.id, role, agentOptions, launcher.sandbox.getPolicy()?.mode);
  const id = hash.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5');
  const children = await listChildren(subagents, agent.id).catch((error: unknown) => {
    throw new ClawError(
      'CHILD_CATALOG_UNAVAILABLE',
      `dsh cannot list the subagents: ${getErrorMessage(error)}`,
    );
  });
  const deliver = async (prompt: string): Promise<string> => {
    const spec = createSpec(prompt);
    // dsh rejects a duplicate name, and generates one if there is none.
    const name = children.some(({ path }) => path === spec.label) ? undefined : spec.label;
    if (children.some((child) => child.id === id)) await sendToChild(subagents, id, spec);
    else await startReusableChild(subagents, { ...spec, childId: id, name, delivery });
    return id;
  };
  return { id, send: (prompt) => deliverAndWatch(scope, () => deliver(prompt)) };
}

async function getTeamWorker(scope: AgentScope, role: string): Promise<Worker | undefined> {
  const { ctx, agent, signal } = scope;
  const teams = getMemberTeams(ctx);
  const isLead = teams?.tryMembership(agent)?.role === 'lead';
  if (!teams || !isLead || !ctx.get('tools')?.get('spawn_teammate', agent)) return undefined;
  const name = `claw-${role}`;
  const member = teams.listMembers(agent).find((candidate) => candidate.name === name);
  // A Team never releases the name of a member that failed to start.
  if (member?.status === 'failed') return undefined;
  const id = member?.id ?? (await spawnTeammate(scope, teams, name, role));
  const deliver = async (prompt: string): Promise<string> => {
    await teams.sendMessage(agent, { target: name, content: toTextContent(prompt), signal });
    return id;
  };
  return { id, send: (prompt) => deliverAndWatch(scope, () => deliver(prompt)) };
}

/** Spawns a member without a job: the Team assigns its id, which must be stored before it receives a job. */
async function spawnTeammate(scope: AgentScope, teams: Teams, name: string, role: string): Promise<string> {
  const { agent, signal } = scope;
  const prompt = toTextContent(`You are ${name}. Jobs arrive later. Do nothing now but answer "ready".`);
  const description = `claw-kit ${role}`;
  const request = { name, description, prompt, context: 'fresh', provider: SUBAGENT_PROVIDER, signal };
  const spawn = async () => (await teams.spawnTeammate(agent, request)).member.id;
  const { workerId, ended } = await deliverAndWatch(scope, spawn);
  await ended;
  return workerId;
}

/** Subscribes before calling `deliver`, because the subagent can end before `deliver` resolves with its id. */
async function deliverAndWatch(scope: AgentScope, deliver: () => Promise<string>): Promise<WorkerRun> {
  const { ctx, agent, signal } = scope;
  const end = Promise.withResolvers<string>();
  const stopReasons = new Map<string, string>();
  let expectedId: string | undefined;
  const unsubscribe = ctx.on('subagent/end', ({ id, stopReason }) =>
    id === expectedId ? end.resolve(stopReason) : void stopReasons.set(id, stopReason),
  );
  try {
    const workerId = await deliver();
    expectedId = workerId;
    const earlyStopReason = stopReasons.get(workerId);
    if (earlyStopReason) end.resolve(earlyStopReason);
    const interrupt = (): void => getSubagentService(scope).interrupt(workerId, { kind: 'ancestor', agent });
    const { ended, stop } = superviseRun(end.promise, interrupt, signal);
    return { workerId, stop, ended: ended.finally(() => logFailure('cannot unsubscribe', unsubscribe)) };
  } catch (error) {
    unsubscribe();
    throw error;
  }
}

/** Calls `interrupt` on `stop()` or after `JOB_TIMEOUT_MS`, so that the role's next job can start. */
function superviseRun(end: Promise<string>, interrupt: () => unknown, signal: AbortSignal) {
  const stopController = new AbortController();
  const ended = waitWithTimeout(end, JOB_TIMEOUT_MS, AbortSignal.any([signal, stopController.signal])).then(
    async (waitResult) => {
      if (waitResult.kind === 'done') return waitResult.value;
      if (!signal.aborted) {
        await logFailure('cannot stop a subagent', interrupt);
        await waitWithTimeout(end, STOP_TIMEOUT_MS, signal);
      }
      return 'aborted';
    },
  );
  return { ended, stop: () => stopController.abort() };
}
