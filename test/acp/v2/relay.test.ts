import { applyPatch } from 'diff';
import { execa } from 'execa';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { createFixtureEnv } from '../../../fixtures/agent/command.js';
import { toV2ToolCall } from '../../../src/acp/v2/codec.js';
import { startV2Client } from '../../support/acp-v2.js';
import { cliCommand, createTestEnvironment } from '../../support/environment.js';

it('negotiates version 2 with a newer client, uses version 1 with dsh, and forwards unknown messages', async () => {
  const testEnv = await createTestEnvironment();
  const client = testEnv.startAgent(undefined, createFixtureEnv());
  const [initialized, { sessionId }] = await Promise.all([
    client.request('initialize', { protocolVersion: 3, info: { name: 'test', version: '1' } }),
    client.request('session/new', { cwd: testEnv.project }),
  ]);
  expect(initialized).toMatchObject({ protocolVersion: 2, info: { name: 'hnx-tap' } });
  expect(await client.request('_fixture/echo', { a: 1 })).toEqual({ a: 1 });
  for (const method of ['future/method', 'session/load', 'session/set_mode'])
    await expect(client.request(method, { sessionId })).rejects.toMatchObject({ error: { code: -32601 } });

  const entries = [{ content: 'Read', priority: 'low', status: 'pending' }];
  const messages = [
    {
      method: 'session/update',
      params: { sessionId, update: { sessionUpdate: 'future_kind' }, _meta: { b: 2 } },
    },
    { method: 'future/notice', params: { c: 3 } },
    { method: 'session/update', params: { sessionId, update: { sessionUpdate: 'plan', entries } } },
  ].map((message) => ({ jsonrpc: '2.0', ...message }));
  await client.request('_fixture/send', {
    sessionId,
    lines: messages.map((message) => JSON.stringify(message)),
  });
  expect(client.messages).toEqual(expect.arrayContaining(messages.slice(0, 2)));
  expect(client.getUpdates(sessionId, 'plan_update')).toMatchObject([{ plan: { type: 'items', entries } }]);
});

it('encodes a diff of any size as a patch that produces the new text', async () => {
  const applyV2Diff = (oldText, newText) => {
    const [{ patch }] = toV2ToolCall({
      content: [{ type: 'diff', path: '/a "b"\n', oldText, newText }],
    }).content;
    return applyPatch(oldText ?? '', patch.text, { autoConvertLineEndings: false });
  };
  const textArbitrary = fc
    .array(fc.constantFrom('a\n', '-- b\n', '\n', '@@ 汉\r\n'))
    .map((lines) => lines.join(''));
  await fc.assert(
    fc.property(
      fc.option(textArbitrary),
      textArbitrary,
      (oldText, newText) => applyV2Diff(oldText, newText) === newText,
    ),
  );
  const createLongText = (word) => Array.from({ length: 3000 }, (_, index) => `${word}${index}`).join('\n');
  for (const oldText of [null, `${createLongText('a')}\n`])
    expect(applyV2Diff(oldText, createLongText('b'))).toBe(createLongText('b'));
});

it('reports an error state for the running turn when the daemon is killed', async () => {
  const testEnv = await createTestEnvironment();
  testEnv.useDaemon();
  const client = await startV2Client(testEnv, { env: createFixtureEnv() });
  const { sessionId } = await client.open();
  await client.send(sessionId, 'count 1000 100');
  const { stdout } = await execa(cliCommand[0], [cliCommand[1], 'daemon', 'status', '--json'], {
    env: testEnv.env,
    extendEnv: false,
  });
  process.kill(JSON.parse(stdout).pid, 'SIGKILL');
  await expect.poll(() => client.getStates(sessionId)).toEqual(['running', 'error']);
  expect(client.getUpdates(sessionId, 'state_update')[1].error.message).toMatch(/the daemon .* has exited/);
});
