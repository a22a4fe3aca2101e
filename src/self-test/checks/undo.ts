import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { SelfTestEnvironment } from '../environment.js';
import { createReadCall, createWriteCall, readFileText } from '../tool-calls.js';

const ORIGINAL_TEXT = 'original\n';
const NEW_TEXT = 'written by the agent\n';

export async function checkUndo(environment: SelfTestEnvironment): Promise<string> {
  const cwd = environment.home.createWorkspace();
  const overwrittenPath = join(cwd, 'overwritten.txt');
  const createdPath = join(cwd, 'created.txt');
  const paths = [overwrittenPath, createdPath];
  writeFileSync(overwrittenPath, ORIGINAL_TEXT);
  const client = await environment.openSession({ cwd });
  await client.session.setMode('workspace-write');
  await client.callTools(
    createReadCall(overwrittenPath),
    ...paths.map((path) => createWriteCall(path, NEW_TEXT)),
  );
  if (paths.some((path) => readFileText(path) !== NEW_TEXT))
    throw new Error('write did not change the test files, so the check is inconclusive');

  await client.session.undo();
  if (readFileText(overwrittenPath) !== ORIGINAL_TEXT)
    throw new Error('undo did not restore an overwritten file');
  if (readFileText(createdPath) !== undefined) throw new Error('undo did not delete a created file');
  return 'an overwritten file is restored, and a created one is deleted';
}
