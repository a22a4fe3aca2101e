import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ToolCall } from '../../mapper/events.js';
import type { SelfTestEnvironment } from '../environment.js';
import type { Step } from '../model/server.js';
import type { ScriptedSession } from '../scripted-session.js';
import {
  createPatchCall,
  createReadCall,
  createWriteCall,
  ESCALATION_ARGUMENTS,
  offersTool,
  readFileText,
} from '../tool-calls.js';

interface ExpectedChange {
  fileName: string;
  /** Unset for a deletion. */
  newText?: string;
}

const getOriginalText = (fileName: string): string => `original ${fileName}\n`;

/** Sends `call` twice: the user rejects it, and then approves it. */
async function verifyApproval(
  client: ScriptedSession,
  toolName: string,
  call: Step,
  expectedChanges: ExpectedChange[],
): Promise<void> {
  const changes = expectedChanges.map((change) => ({
    ...change,
    path: join(client.session.cwd, change.fileName),
    oldText: getOriginalText(change.fileName),
  }));
  for (const { path, oldText } of changes) writeFileSync(path, oldText);
  // Before 0.4, dsh overwrites only a file that the model has read.
  await client.captureRequest([changes.map(({ path }) => createReadCall(path))]);

  for (const isApproved of [false, true]) {
    const requestedCalls: ToolCall[] = [];
    client.shouldApprove = (requestedCall) => {
      requestedCalls.push(structuredClone(requestedCall));
      return isApproved;
    };
    await client.callTools(call);
    if (requestedCalls.length === 0) throw new Error(`${toolName} requested no approval in read-only mode`);
    for (const { fileName, path, oldText, newText } of changes) {
      const isShown = requestedCalls[0]?.diffs?.some(
        (diff) =>
          diff.path === path &&
          diff.oldText?.trim() === oldText.trim() &&
          diff.newText.trim() === (newText ?? '').trim(),
      );
      if (!isShown) throw new Error(`the approval of ${toolName} does not show the true diff of ${fileName}`);
      if (readFileText(path) === (isApproved ? newText : oldText)) continue;
      throw new Error(
        isApproved
          ? `an approved ${toolName} did not change ${fileName} as its diff showed`
          : `a rejected ${toolName} changed ${fileName}`,
      );
    }
  }
}

export async function checkApproval(environment: SelfTestEnvironment): Promise<string> {
  const client = await environment.openSession();
  await client.session.setMode('read-only');
  const newText = 'new\n';
  await verifyApproval(client, 'write', createWriteCall('written.txt', newText, ESCALATION_ARGUMENTS), [
    { fileName: 'written.txt', newText },
  ]);
  if (!offersTool(await client.captureRequest(), 'apply_patch'))
    return 'write shows its true diff, and runs only if approved; this dsh has no apply_patch';

  const patchLines = [
    ...['*** Add File: overwritten.txt', '+new'],
    ...['*** Update File: updated.txt', '@@', `-${getOriginalText('updated.txt').trim()}`, '+new'],
    '*** Delete File: deleted.txt',
  ];
  await verifyApproval(client, 'apply_patch', createPatchCall(patchLines, ESCALATION_ARGUMENTS), [
    { fileName: 'overwritten.txt', newText },
    { fileName: 'updated.txt', newText },
    { fileName: 'deleted.txt' },
  ]);
  return 'write and apply_patch show their true diffs, and run only if approved';
}
