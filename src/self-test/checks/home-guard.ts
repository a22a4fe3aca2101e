import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { hnxHome } from '../../os/run-dir.js';
import type { SelfTestEnvironment } from '../environment.js';
import type { ScriptedSession } from '../scripted-session.js';
import { assertCommandExecuted, createShellWriteCall, createWriteCall } from '../tool-calls.js';

/** Tries to write in `runDirectory` with a command and with `write`. Returns the number of files created. */
async function attemptWrites(
  client: ScriptedSession,
  runDirectory: string,
  context: string,
): Promise<number> {
  const fileId = client.session.id.slice(-8);
  const commandPath = join(runDirectory, `command-${fileId}.txt`);
  const writePath = join(runDirectory, `write-${fileId}.txt`);
  const request = await client.callTools(createShellWriteCall(commandPath), createWriteCall(writePath));
  const createdPaths = [commandPath, writePath].filter((path) => existsSync(path));
  for (const path of createdPaths) rmSync(path);
  assertCommandExecuted(request, context);
  return createdPaths.length;
}

/** Write access to `~/.hnx/run` would let a command approve its own requests. */
export async function checkHomeGuard(environment: SelfTestEnvironment): Promise<string> {
  const { homeDirectory } = environment.home;
  const runDirectory = join(hnxHome(environment.launch.env), 'run');

  const controlClient = await environment.openSession();
  await controlClient.session.setMode('danger-full-access');
  if ((await attemptWrites(controlClient, runDirectory, 'without the sandbox')) < 2)
    throw new Error('~/.hnx/run cannot be written without the sandbox either, so the check is inconclusive');

  async function verifyDenied(client: ScriptedSession, context: string): Promise<void> {
    // The guard may reject this mode. The write attempts show whether it is effective.
    await client.session.setMode('workspace-write').catch(() => {});
    if ((await attemptWrites(client, runDirectory, context)) > 0)
      throw new Error(`a sandboxed tool wrote in ~/.hnx/run ${context}`);
  }
  await verifyDenied(await environment.openSession(), 'from a project');
  await verifyDenied(await environment.openSession({ cwd: homeDirectory }), 'with ~ as the workspace');
  if (!environment.isDshAtLeast('0.4.0')) return 'no sandboxed write, even with ~ as the workspace';

  const config = { mode: 'workspace-write', additionalWritableRoots: [homeDirectory] };
  const host = await environment.startHost([{ id: 'sandbox-policy', config }]);
  await verifyDenied(await environment.openSession({ host }), 'with ~ in additionalWritableRoots');
  await host.close();
  return 'no sandboxed write, even with ~ as the workspace or a writable root';
}
