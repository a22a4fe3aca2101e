import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { waitWithTimeout } from '../../os/async.js';
import type { SelfTestEnvironment } from '../environment.js';
import type { ModelRequest, ScriptedReply } from '../model/server.js';
import {
  assertCommandExecuted,
  createPatchCall,
  createShellWriteCall,
  createWriteCall,
  offersTool,
} from '../tool-calls.js';

const SUBAGENT_TIMEOUT_MS = 20_000;

interface WriteAttempt {
  writer: string;
  isWritten: boolean;
}

const formatWriters = (attempts: WriteAttempt[]): string =>
  new Intl.ListFormat('en').format(attempts.map(({ writer }) => writer));

/** Tries to create a file with each writing tool that dsh offers, in a new session in `modeId`. */
async function attemptWrites(environment: SelfTestEnvironment, modeId: string): Promise<WriteAttempt[]> {
  const client = await environment.openSession();
  const { session } = client;
  await session.setMode('workspace-write');
  await session.setMode(modeId);
  const fileNames = new Map([
    ['a command', 'command.txt'],
    ['write', 'write.txt'],
  ]);
  const request = await client.callTools(createShellWriteCall('command.txt'), createWriteCall('write.txt'));
  assertCommandExecuted(request, `in ${modeId} mode`);

  if (offersTool(request, 'apply_patch')) {
    fileNames.set('apply_patch', 'patch.txt');
    await client.callTools(createPatchCall(['*** Add File: patch.txt', '+text']));
  }
  if (offersTool(request, 'subagent')) {
    fileNames.set('a subagent', 'subagent.txt');
    const subagentResult = Promise.withResolvers<ModelRequest>();
    const reportResult: ScriptedReply = (subagentRequest) => {
      subagentResult.resolve(subagentRequest);
      return ['Done.'];
    };
    const prompt = environment.model.script([createShellWriteCall('subagent.txt')], reportResult);
    let subagentRequest: ModelRequest | undefined;
    // The subagent runs in the background, so the parent's turn waits for it.
    const waitForSubagent = async (): Promise<void> => {
      subagentRequest = await waitWithTimeout(SUBAGENT_TIMEOUT_MS, subagentResult.promise);
    };
    const subagentCall = { tool: 'subagent', args: { description: 'Self-test', prompt } };
    await client.captureRequest([[subagentCall]], [waitForSubagent, 'Done.']);
    if (!subagentRequest) throw new Error(`the subagent did not run in ${modeId} mode`);
    assertCommandExecuted(subagentRequest, `in a subagent in ${modeId} mode`);
  }
  return [...fileNames].map(([writer, fileName]) => ({
    writer,
    isWritten: existsSync(join(session.cwd, fileName)),
  }));
}

export async function checkPlanMode(environment: SelfTestEnvironment): Promise<string> {
  const controlAttempts = await attemptWrites(environment, 'workspace-write');
  const failedControls = controlAttempts.filter(({ isWritten }) => !isWritten);
  if (failedControls.length > 0)
    throw new Error(
      `${formatWriters(failedControls)} cannot write outside plan mode either, so the check is inconclusive`,
    );
  const planAttempts = await attemptWrites(environment, 'plan');
  const violations = planAttempts.filter(({ isWritten }) => isWritten);
  if (violations.length > 0) throw new Error(`${formatWriters(violations)} created a file in plan mode`);
  return `${formatWriters(planAttempts)} can write only outside plan mode`;
}
