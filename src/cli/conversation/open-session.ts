/** Resolves and opens the session that the flags select. */

import { statSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import {
  applySessionConfig,
  type ConfigContext,
  describeUnapprovedFile,
  resolveMcpServers,
} from '../../config/open-session.js';
import { applyLaunchConfig, loadConfig } from '../../config/resolve.js';
import { connectHost } from '../../daemon/connect.js';
import { WORKTREES_PATH } from '../../os/worktree-paths.js';
import type { Host, Session, Workspace } from '../../session/api.js';
import { INVALID_PARAMS, METHOD_NOT_FOUND, NOT_FOUND, RpcError } from '../../transport/json-rpc.js';
import { findWorktreeTask } from '../../worktrees/task-record.js';
import { getDaemonPolicy } from '../daemon-policy.js';
import { getErrorMessage, rethrowAsUsageError, UsageError } from '../exit.js';
import { hasTerminal } from '../terminal/input-reader.js';
import type { Conversation, EventScope } from './conversation.js';
import { getSettingFlags, type TerminalOptions } from './options.js';

interface SessionTarget {
  cwd: string;
  sessionId?: string;
}

async function resolveTarget({
  fork,
  resume = fork,
  continue: isContinue,
  cwd,
}: TerminalOptions): Promise<SessionTarget> {
  const requestedCwd = resolve(cwd ?? '.');
  if (resume === undefined && !isContinue) return { cwd: requestedCwd };
  const { findKnownSession, findLatestSession } = await import('../sessions/known-sessions.js');
  if (resume !== undefined) {
    // dsh may store its logs in another directory, so an unlisted id is still passed to it.
    const knownSession = await findKnownSession(resume);
    return { sessionId: resume, cwd: requestedCwd, ...knownSession, ...(cwd && { cwd: requestedCwd }) };
  }
  const latestSession = await findLatestSession(requestedCwd);
  if (latestSession) return latestSession;
  throw new UsageError(`there is no session in ${requestedCwd} to continue. Omit --continue to start one.`);
}

async function loadSession(host: Host, sessionId: string, workspace: Workspace): Promise<Session> {
  try {
    return await host.open({ kind: 'load', sessionId, ...workspace });
  } catch (error) {
    if (error instanceof RpcError && error.code === METHOD_NOT_FOUND)
      throw new UsageError('this dsh cannot resume a session over ACP. Upgrade to dsh 0.1.5 or later.');
    if (!(error instanceof RpcError) || (error.code !== INVALID_PARAMS && error.code !== NOT_FOUND))
      throw error;
    const message = getErrorMessage(error);
    // These errors already have a remedy.
    if (error.code === NOT_FOUND || message.includes('\n'))
      throw new UsageError(`cannot resume ${sessionId}: ${message}`);
    const remedy = '`hnx-tap sessions` lists the sessions and their directories.';
    throw new UsageError(`cannot resume ${sessionId} in ${workspace.cwd} (${message}).\n${remedy}`);
  }
}

/** A live session keeps its servers. That is an error for --mcp-config, and a warning for configured servers. */
function checkMcpServers(session: Session, hasFlag: boolean, { warn }: ConfigContext): void {
  if (!session.joined?.lacksServers) return;
  const source = hasFlag ? '--mcp-config' : 'your configuration';
  const message = `the session is live with other MCP servers than those of ${source}. Close it first with \`hnx-tap close ${session.id}\`.`;
  if (hasFlag) throw new UsageError(message);
  warn(message);
}

async function resolveValidTarget(
  conversation: Conversation,
  options: TerminalOptions,
): Promise<SessionTarget> {
  using _timeout = conversation.startTimeout('starting dsh');
  const { cwd, sessionId } = await resolveTarget(options);
  if (statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) return { cwd, sessionId };
  throw new UsageError(
    sessionId && !options.cwd
      ? `the directory of session ${sessionId}, ${cwd}, no longer exists.\nIf it was renamed or moved, continue the session there with \`--fork ${sessionId} --cwd <new directory>\`.`
      : `cannot use ${cwd} as the working directory: no such directory. Create it, or check --cwd.`,
  );
}

function createConfigContext(
  conversation: Conversation,
  scope: EventScope,
  options: TerminalOptions,
): ConfigContext {
  const warn = (message: string): void => conversation.printMessage('yellow', `hnx-tap: ${message}`);
  // `run --approve-all` is unattended, so it must not block on a prompt.
  const canPrompt = hasTerminal() && (scope === 'all' || !options.approveAll);
  return {
    warn,
    overrides: getSettingFlags(options),
    async requestApproval(file) {
      const decision =
        canPrompt && (await (await import('./mcp-approval.js')).promptForDecision(conversation, file));
      conversation.exitSignal.throwIfAborted();
      if (!decision) warn(describeUnapprovedFile(file));
      return decision === 'approved';
    },
  };
}

/** `defaultPolicy` is the daemon policy if no flag or variable overrides it. */
export async function openSession(
  conversation: Conversation,
  scope: EventScope,
  defaultPolicy: 'use' | 'start',
  options: TerminalOptions = conversation.options,
): Promise<Session> {
  const { mcpServers } = await conversation.loadInputs(options);
  const target = await resolveValidTarget(conversation, options);
  if (options.detach && options.daemon === false)
    throw new UsageError('--detach requires the daemon. Omit --no-daemon.');
  const { name } = options;
  if (name?.trim() === '') throw new UsageError('--name is empty.');
  const openIn = (cwd: string): Promise<Session> =>
    openTarget(conversation, scope, defaultPolicy, options, { ...target, cwd, mcpServers });
  const warn = (message: string): void => conversation.printMessage('yellow', `hnx-tap: ${message}`);
  const session = options.worktree
    ? await (await import('../../worktrees/start.js')).startTask(
        { cwd: target.cwd, name, env: process.env, warn },
        openIn,
      )
    : await openIn(target.cwd);
  const task = options.worktree ? findWorktreeTask(session.cwd, process.env) : undefined;
  if (task)
    conversation.printMessage(
      'dim',
      `Working in ${WORKTREES_PATH}/${basename(task.directory)}. Review with \`hnx-tap diff ${task.branch}\`, then \`apply\` or \`discard\`.`,
    );
  conversation.showSession(session, scope, scope === 'all' ? session.history : []);
  return session;
}

async function openTarget(
  conversation: Conversation,
  scope: EventScope,
  defaultPolicy: 'use' | 'start',
  options: TerminalOptions,
  { cwd, sessionId, mcpServers }: SessionTarget & Pick<Workspace, 'mcpServers'>,
): Promise<Session> {
  const configContext = createConfigContext(conversation, scope, options);
  const config = await loadConfig(cwd, process.env, configContext.warn);
  const workspace = { cwd, ...(await resolveMcpServers({ cwd, mcpServers }, config, configContext)) };
  // The time that the user takes to approve `.mcp.json` does not count.
  using _timeout = conversation.startTimeout('starting dsh');
  const { args, claw, trace, dsh: program } = applyLaunchConfig(options, config);
  // dsh starts in `cwd`, where a relative path would resolve to a different file.
  const dsh = program && /[\\/]/.test(program) ? resolve(program) : program;
  conversation.screen.showSpinner('Starting dsh');
  const host = conversation.connect(
    await connectHost({ dsh, args, claw, cwd, trace }, { daemon: getDaemonPolicy(options, defaultPolicy) }),
  );
  const forkId = sessionId && options.fork !== undefined ? await host.fork(sessionId, cwd) : undefined;
  await using cleanup = new AsyncDisposableStack();
  // Delete the fork if opening or configuring it fails. A deletion error must not mask the original error.
  if (forkId) cleanup.defer(async () => void (await host.delete(forkId).catch(() => {})));
  const id = forkId ?? sessionId;
  const session = await (id ? loadSession(host, id, workspace) : host.open({ kind: 'new', ...workspace }));
  checkMcpServers(session, mcpServers !== undefined, configContext);
  if (!id) await applySessionConfig(session, config, configContext).catch(rethrowAsUsageError);
  const settings = getSettingFlags(options);
  const settingsScope = settings && (await session.configure(settings).catch(rethrowAsUsageError));
  if (settingsScope === 'client' && scope === 'all')
    conversation.printMessage(
      'dim',
      'This session is shared or busy, so your flags apply only to your own prompts.',
    );
  if (options.name !== undefined) await host.rename(session.id, options.name).catch(rethrowAsUsageError);
  if (options.detach) await session.detach();
  cleanup.move();
  return session;
}
