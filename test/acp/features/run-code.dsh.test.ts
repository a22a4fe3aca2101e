import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { getRunCodeRows } from '../../../fixtures/dsh/patch-rows.js';
import { getToolCalls } from '../../support/acp.js';
import { createCliFixture } from '../../support/cli-fixture.js';
import { createPatchedCommand, NO_TAP, openDshSession } from '../../support/dsh-session.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';
import {
  ESCALATION,
  findDiff,
  openSharedSession,
  recordPermissionRequests,
  reopenSession,
} from './helpers.js';

const formatCall = (name, args) => `await tools.${name}(${JSON.stringify(args)}).catch(() => {});`;
const createRunCodeCall = (...calls) => ({
  tool: 'run_code',
  args: {
    description: 'A test program',
    code: calls.map(([name, args]) => formatCall(name, args)).join('\n'),
  },
});

describeDsh('Tools that a run_code program calls', () => {
  it.skipIf(!isAtLeast('0.2'))(
    'have their own tool calls, permission requests, history and undo',
    async () => {
      const { client, id, sendPrompt, testEnv } = await openSharedSession({ rows: getRunCodeRows(dsh) });
      const [notesPath, newPath] = ['notes.txt', 'new.txt'].map((name) => join(testEnv.project, name));
      const outsidePath = join(testEnv.home, 'outside.txt');
      writeFileSync(notesPath, 'alpha\nbeta\n');
      writeFileSync(outsidePath, 'original\n');
      const requests = recordPermissionRequests(client, 'reject-once');
      const program = createRunCodeCall(
        ['read', { file_path: 'notes.txt' }],
        ['edit', { file_path: 'notes.txt', old_string: 'beta', new_string: 'BETA' }],
        ['write', { file_path: 'new.txt', content: 'fresh\n' }],
        ['bash', { command: 'echo oops; exit 3', description: 'Fail' }],
        ['write', { file_path: '../outside.txt', content: 'replaced\n', ...ESCALATION }],
      );
      await sendPrompt([program]);

      const expectedToolCalls = [
        { name: 'run_code', kind: 'execute', title: program.args.code, status: 'completed' },
        { name: 'read', kind: 'read', status: 'completed', locations: [{ path: notesPath }] },
        {
          name: 'edit',
          status: 'completed',
          content: [{ path: notesPath, newText: expect.stringContaining('BETA') }],
        },
        { name: 'write', kind: 'edit', content: [{ path: newPath, oldText: null, newText: 'fresh\n' }] },
        {
          title: 'echo oops; exit 3',
          status: 'failed',
          rawOutput: { exitCode: 3, output: expect.stringContaining('oops') },
        },
        { name: 'write', status: 'failed', locations: [{ path: outsidePath }] },
      ];
      expect(getToolCalls(client, id)).toMatchObject(expectedToolCalls);
      expect(requests.map(({ toolCallId }) => toolCallId)).toEqual([getToolCalls(client, id)[5].toolCallId]);
      expect(findDiff(requests[0])).toMatchObject({
        path: outsidePath,
        oldText: 'original\n',
        newText: 'replaced\n',
      });
      expect(readFileSync(outsidePath, 'utf8')).toBe('original\n');

      await client.prompt(id, '/diff');
      expect(JSON.stringify(client.getUpdates(id).slice(-4))).toContain('new.txt');
      await client.prompt(id, '/undo');
      expect(readFileSync(notesPath, 'utf8')).toBe('alpha\nbeta\n');
      expect(existsSync(newPath)).toBe(false);
      await client.stop();

      const command = createPatchedCommand(testEnv, getRunCodeRows(dsh));
      const { client: loadingClient } = await reopenSession(testEnv, id, { command });
      expect(getToolCalls(loadingClient, id)).toMatchObject(expectedToolCalls);
    },
  );

  it.skipIf(!isAtLeast('0.2'))('are subject to path rules, and appear in `run` and `show`', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const patchFile = createPatchedCommand(cliFixture, getRunCodeRows(dsh)).at(-1);
    const createEscalatedWrite = (path) => ['write', { file_path: path, content: 'text\n', ...ESCALATION }];
    const prompt = cliFixture.model.script([
      createRunCodeCall(createEscalatedWrite('../allowed/a.txt'), createEscalatedWrite('../b.txt')),
    ]);
    const { stderr } = await cliFixture.runPiped([
      'run',
      '--allow',
      'write(../allowed/*)',
      prompt,
      '--',
      '--patch',
      patchFile,
    ]);
    expect(existsSync(join(cliFixture.home, 'allowed', 'a.txt'))).toBe(true);
    expect(existsSync(join(cliFixture.home, 'b.txt'))).toBe(false);
    expect(stderr).toMatch(/✓ Write .*a\.txt.*✗ Write .*b\.txt/s);
    const [, sessionId] = /^session (\S+)/m.exec(stderr);
    const { stdout } = await cliFixture.runPiped(['show', sessionId]);
    expect(stdout).toMatch(/write \.\.\/allowed\/a\.txt.*write \.\.\/b\.txt/s);
  });

  it.skipIf(!isAtLeast('0.2'))('are approved with the text of the program if there is no tap', async () => {
    const { client, sendPrompt } = await openDshSession({ rows: getRunCodeRows(dsh), env: NO_TAP });
    const requests = recordPermissionRequests(client, 'reject-once');
    const program = createRunCodeCall([
      'write',
      { file_path: '../outside.txt', content: 'text', ...ESCALATION },
    ]);
    await sendPrompt([program]);
    expect(requests).toMatchObject([
      { content: [{ content: { text: expect.stringContaining(program.args.code) } }] },
    ]);
  });

  it.skipIf(!isAtLeast('0.4'))(
    'show the text that a patch overwrites, even if the same program wrote it',
    async () => {
      const { client, sendPrompt, testEnv } = await openSharedSession({ rows: getRunCodeRows(dsh) });
      const requests = recordPermissionRequests(client, 'allow-once');
      const input = '*** Begin Patch\n*** Add File: a.txt\n+second\n*** End Patch';
      await sendPrompt([
        createRunCodeCall(
          ['write', { file_path: 'a.txt', content: 'first\n' }],
          ['apply_patch', { input, ...ESCALATION }],
        ),
      ]);
      const path = join(testEnv.project, 'a.txt');
      expect(requests.map(findDiff)).toMatchObject([{ path, oldText: 'first\n', newText: 'second\n' }]);
      expect(readFileSync(path, 'utf8')).toBe('second\n');
    },
  );
});
