import { execa } from 'execa';
import { describe, expect, it } from 'vitest';
import { createEvent, createLogStore, createUserMessage, encodeFrame } from '../../session-log/log-store.js';
import { cliCommand } from '../../support/cli-command.js';

function createCommandFixture() {
  const { env, createLog } = createLogStore();
  const log = createLog();
  const usage = { inputTokens: 1000, outputTokens: 20, cacheReadTokens: 3000 };
  const message = { content: [{ type: 'text', text: 'Use \x1b[2J--verbose.' }], source: { model: 'flash' } };
  log.write(
    encodeFrame(log.header),
    encodeFrame(createUserMessage(0, 'Question'), createEvent(1, 'assistant/message', { message, usage })),
  );
  return (...args) =>
    execa(cliCommand[0], [cliCommand[1], ...args], { env, extendEnv: false, reject: false });
}

describe('hnx-tap sessions --search', () => {
  it('prints an escaped snippet from each of several concurrent processes', async () => {
    const runCli = createCommandFixture();
    const results = await Promise.all([1, 2, 3].map(() => runCli('sessions', '--search', '--VERBOSE')));
    for (const result of results)
      expect(result).toMatchObject({
        stderr: '',
        stdout: expect.stringMatching(/Question\n {4}Use ␛\[2J--verbose\.$/),
      });
  });

  it('reports no match with exit code 0, and an empty text with 2', async () => {
    const runCli = createCommandFixture();
    expect(await runCli('sessions', '--search', 'absent')).toMatchObject({
      exitCode: 0,
      stdout: '',
      stderr: 'No session contains "absent".',
    });
    expect(await runCli('sessions', '--search', ' ')).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining('the search text is empty'),
    });
  });
});

describe('hnx-tap usage', () => {
  it('prints a table with a total', async () => {
    const { stdout } = await createCommandFixture()('usage', '--by', 'model');
    expect(stdout.split('\n')).toEqual([
      'Model  Requests  Uncached input  Cached input  Output  Cache hit',
      'flash         1           1,000         3,000      20      75.0%',
      'Total         1           1,000         3,000      20      75.0%',
    ]);
  });

  it('rejects a --since that is not a calendar date', async () => {
    expect(await createCommandFixture()('usage', '--since', '2026-02-30')).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining('--since must be a date as YYYY-MM-DD, not "2026-02-30"'),
    });
  });
});
