import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createBashStep, createEscalatedBashStep, getToolCalls } from '../../support/acp.js';
import { describeDsh, isAtLeast } from '../../support/real-dsh.js';
import {
  createWriteCall,
  findDiff,
  getTexts,
  openSharedSession,
  recordPermissionRequests,
} from './helpers.js';

/** Before 0.2, dsh has no `displayReason`. */
const isBefore02 = !isAtLeast('0.2');

describeDsh('An approval', () => {
  it('shows the content that a write replaces, resolves symlinks, and reports omitted content', async () => {
    const { client, sendPrompt, testEnv } = await openSharedSession();
    const requests = recordPermissionRequests(client, 'reject-once');
    const outsidePath = join(testEnv.home, 'outside.txt');
    writeFileSync(outsidePath, 'original\n');
    symlinkSync(outsidePath, join(testEnv.project, 'link.txt'));
    writeFileSync(join(testEnv.project, 'big.txt'), 'line\n'.repeat(200_000));
    writeFileSync(join(testEnv.project, 'binary'), Buffer.of(1, 0, 2));
    await sendPrompt(
      [createWriteCall('link.txt')],
      [createWriteCall('big.txt')],
      [createWriteCall('binary')],
    );
    expect(findDiff(requests[0])).toMatchObject({
      path: outsidePath,
      oldText: 'original\n',
      newText: 'new\n',
    });
    expect(findDiff(requests[1]).oldText).toHaveLength(256 * 1024);
    expect(getTexts(requests[1]).join('\n')).toContain('replaces a file of 1000000 bytes');
    expect(getTexts(requests[2]).join('\n')).toContain('cannot be shown as text');
  });

  it('keeps the tool call pending until it is allowed', async () => {
    const { client, id, sendPrompt } = await openSharedSession();
    const requests = recordPermissionRequests(client, 'allow-once');
    await sendPrompt([createEscalatedBashStep('true')]);
    const statuses = client.getUpdates(id).flatMap(({ status }) => status ?? []);
    expect(statuses.join(' ')).toMatch(/^(pending )+in_progress completed$/);
    expect(requests).toMatchObject([{ status: 'pending' }]);
  });

  it('escapes invisible and bidirectional characters, and includes dsh’s reason', async () => {
    const { client, sendPrompt, id } = await openSharedSession();
    const requests = recordPermissionRequests(client, 'reject-once');
    const extraArgs = {
      description: 'a\u202eb',
      sandbox_permissions: 'danger-full-access',
      justification: 'c\u202ed',
    };
    await sendPrompt([createBashStep('echo \u202egnp.exe', extraArgs)]);
    for (const toolCall of [requests[0], ...getToolCalls(client, id)])
      expect(toolCall.title).toBe('echo <U+202E>gnp.exe');
    expect(JSON.stringify(requests)).not.toContain('\u202e');
    expect(getTexts(requests[0]).join('\n')).toMatch(
      isBefore02 ? /^escalate sandbox/ : /^Allow this operation/,
    );
  });
});
