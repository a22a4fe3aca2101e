import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { createFixtureEnv } from '../../../fixtures/agent/command.js';
import { createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';

const ENDLESS_PROMPT = 'count 100000 20';
const waitForText = (child) => expect.poll(() => child.printed.stdout).toContain('"type":"text"');

describe('hnx-tap run, piped', () => {
  it('prints only the answer on stdout, and the summary line on stderr', async () => {
    const cliFixture = await createCliFixture();
    const result = await cliFixture.runPiped(['run', 'two', 'words'], { env: { FIXTURE_SESSION_ID: 'abc' } });
    expect(result).toMatchObject({ exitCode: 0, stdout: 'two words\n' });
    expect(result.stderr).toMatch(
      /^session abc · first token \S+ · (\d+ tokens\/s · )?1 tokens in, \d+ out · source tap\n$/,
    );
  });

  it.each([
    ['clean UTF-8', Buffer.from('één\ntwo\n')],
    ['CRLF and a BOM', Buffer.from('\ufefféén\r\ntwo\r\n')],
    ['UTF-16 with a BOM', Buffer.from('\ufefféén\r\ntwo', 'utf16le')],
  ])('adds stdin in %s to the prompt', async (_name, input) => {
    const cliFixture = await createCliFixture();
    expect((await cliFixture.runPiped(['run', 'Read:'], { input })).stdout).toBe('Read:\n\néén\ntwo\n');
  });

  it.each([
    [['run'], '', 'the prompt is missing'],
    [['run', '--', 'hello'], '', 'Arguments after -- are passed to dsh'],
    [['run'], Buffer.from('caf\xe9', 'latin1'), 'not UTF-8'],
    [['run', 'x', '--timeout', 'soon'], '', 'number of seconds'],
    [['run', 'x', '--cwd', 'nowhere'], '', 'no such directory'],
    [['run', 'x', '--continue'], '', 'no session in'],
    [['run', 'x', '--continue', '--resume', 'a'], '', 'cannot be used with'],
    [['run', 'x', '--detach', '--approve-all'], '', 'cannot be used with --detach'],
    [['run', 'x', '--model', 'any'], '', 'no choice of model'],
    [['run', 'x', '--detach', '--schema', 's'], '', 'cannot be used with --detach'],
    [['run', 'x', '--max-steps', '0'], '', 'positive integer'],
    [['run', 'x', '--allow', 'npm test'], '', '--allow "npm test" is not a rule'],
    [['run', 'x', '--file', 'absent'], '', 'absent: no such file'],
    [['run', 'x', '--mcp-config', '.'], '', 'the path is a directory'],
    [['chat'], '', 'needs a terminal'],
    [['attach', 'abc'], '', 'no session "abc" in the daemon'],
  ])('reports the usage error of %j and exits with 2', async (args, input, message) => {
    const result = await (await createCliFixture()).runPiped(args, { input });
    expect(result).toMatchObject({ exitCode: 2, stdout: '', stderr: expect.stringContaining(message) });
  });

  it.each([
    ['--file', 'x'.repeat(2 ** 22 + 1), 'exceeds the limit of 4 MiB'],
    ['--file', '%PDF-1.7\0', 'neither UTF-8 text nor'],
    ['--schema', ' '.repeat(2 ** 20 + 1), 'exceeds the limit of 1 MiB'],
    ['--schema', '{"type":"bird"}', 'schema is invalid'],
    ['--mcp-config', '{"key": secret}', "invalid JSON (Unexpected token 's')."],
    ['--mcp-config', '{"mcpServers":{"a":{"command":"b","args":"c"}}}', 'server "a", args must be an array'],
    ['--mcp-config', `{"mcpServers":{"a":{"command":"\${UNSET}"}}}`, 'variable UNSET'],
  ])('reports an invalid file for %s before it starts dsh (%#)', async (flag, content, cause) => {
    const cliFixture = await createCliFixture();
    writeFileSync(join(cliFixture.project, 'bad'), content);
    const result = await cliFixture.runPiped(['run', 'x', '--json', '--dsh', './absent', flag, 'bad']);
    expect(result).toMatchObject({
      exitCode: 2,
      stderr: expect.stringMatching(/^hnx-tap: cannot use .*bad: /),
    });
    expect(parseJsonLines(result.stdout).at(-1)).toMatchObject({
      cause: 'bad_input',
      error: expect.stringContaining(cause),
    });
  });

  it.each([
    ['bad_input', 2, ['--no-such-flag']],
    ['timeout', 124, ['--timeout', '2']],
    ['cancelled', 130, [], 'SIGINT'],
    ['signal', 143, [], 'SIGTERM'],
  ])('ends --json with one result, whose cause is %s', async (cause, exitCode, flags, signal) => {
    const child = (await createCliFixture()).runPiped(['run', '--json', ENDLESS_PROMPT, ...flags]);
    if (signal) await waitForText(child).then(() => child.kill(signal));
    const lines = parseJsonLines((await child).stdout);
    expect((await child).exitCode).toBe(exitCode);
    expect(lines.filter(({ type }) => type === 'result')).toEqual([lines.at(-1)]);
    expect(lines.at(-1)).toMatchObject({
      cause,
      exitCode,
      refused: [],
      usage: { inputTokens: expect.any(Number) },
      durationMs: expect.any(Number),
    });
  });

  it('refuses a permission request and exits with 4, unless --approve-all allows it', async () => {
    const cliFixture = await createCliFixture();
    const refused = await cliFixture.runPiped(['run', 'permission']);
    expect(refused).toMatchObject({ exitCode: 4, stdout: 'rejected\n' });
    expect(refused.stderr).toMatch(/command: true\n.*the fixture asks\nRefused.*--approve-all/);
    expect(await cliFixture.runPiped(['run', '--approve-all', 'permission'])).toMatchObject({
      exitCode: 0,
      stdout: 'allowed\n',
    });
  });

  it('prints the session, events and result as JSON lines without control characters', async () => {
    const cliFixture = await createCliFixture();
    const text = 'a\x1b[2J \x9b2J\x7f\u2028b';
    const { stdout } = await cliFixture.runPiped(['run', '--json', text]);
    const lines = parseJsonLines(stdout);
    expect(stdout).not.toMatch(/[^\P{Cc}\n]|\u2028/u);
    expect(lines[0]).toEqual({ type: 'session', sessionId: expect.any(String), cwd: cliFixture.project });
    expect(lines.flatMap((line) => (line.type === 'text' ? line.text : [])).join('')).toBe(text);
    expect(lines.at(-1)).toMatchObject({ type: 'result', stopReason: 'end_turn', text, source: 'tap' });
  });

  it('reports a failure as a JSON line too, and exits with 1', async () => {
    const result = await (await createCliFixture()).runPiped(['run', '--json', 'x', '--dsh', './absent']);
    expect(result.exitCode).toBe(1);
    expect(parseJsonLines(result.stdout)).toEqual([
      { type: 'error', message: expect.stringContaining('does not exist') },
      expect.objectContaining({ type: 'result', cause: 'failed', exitCode: 1, answer: '' }),
    ]);
    expect(result.stderr.match(/cannot start dsh/g)).toHaveLength(1);
  });

  it("escapes control sequences in dsh's stderr", async () => {
    const command = `"${process.execPath}" -e "console.error(String.fromCharCode(27)+'[2J');process.exit(3)" --`;
    const result = await (await createCliFixture()).runPiped(['run', 'x'], {
      env: { HN_ACP_COMMAND_DEEPSEEK: command },
    });
    expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringMatching(/code 3.*␛\[2J/s) });
  });

  it('writes a long answer completely to a slow reader', async () => {
    const terminal = (await createCliFixture()).terminal(['run', 'count 200000'], {
      shell: '"$@" 2>log | { until grep -sq session log; do sleep 0.05; done; wc -w; } & wait',
    });
    await terminal.exited;
    expect(terminal.text()).toBe('200000');
  });

  it('cancels at --timeout, prints the partial text and exits with 124', async () => {
    // The same timeout applies to startup, which is slow on a busy machine.
    const result = await (await createCliFixture()).runPiped(['run', ENDLESS_PROMPT, '--timeout', '8']);
    expect(result).toMatchObject({ exitCode: 124, stdout: expect.stringMatching(/^1 2 [\d ]*\n$/) });
    expect(result.stderr).toContain('the turn timed out after 8 s');
  });

  it('warns about a stdin that stays open, and exits at --timeout', async () => {
    const result = await (await createCliFixture()).runPiped(['run', '--timeout', '2', 'q'], {
      input: undefined,
    });
    expect(result).toMatchObject({
      exitCode: 124,
      stderr: expect.stringMatching(/add <\/dev\/null.*end of stdin timed out after 2 s/s),
    });
  });

  it('exits at --timeout if dsh never responds', async () => {
    const env = { HN_ACP_COMMAND_DEEPSEEK: `"${process.execPath}" -e "setInterval(Date, 1000)" --` };
    const result = await (await createCliFixture()).runPiped(['run', 'x', '--timeout', '0.3'], { env });
    expect(result).toMatchObject({
      exitCode: 124,
      stderr: expect.stringContaining('starting dsh timed out'),
    });
  });

  it.each([
    ['SIGINT', (child) => child.kill('SIGINT'), 130],
    ['SIGTERM', (child) => child.kill('SIGTERM'), 143],
    ['a closed pipe', (child) => child.stdout.destroy(), 141],
  ])('terminates dsh and exits without an error message on %s', async (_name, terminate, exitCode) => {
    const cliFixture = await createCliFixture();
    const exitFile = join(cliFixture.home, 'exited');
    const child = cliFixture.runPiped(['run', '--json', ENDLESS_PROMPT], {
      env: createFixtureEnv({ FIXTURE_EXIT_FILE: exitFile }),
    });
    await waitForText(child);
    terminate(child);
    expect(await child).toMatchObject({ exitCode, stderr: expect.not.stringContaining('hnx-tap:') });
    expect(existsSync(exitFile)).toBe(true);
  });

  it('reports the fallback source, and resolves --trace against the original working directory', async () => {
    const cliFixture = await createCliFixture();
    const result = await cliFixture.runPiped(['run', 'secret words', '--cwd', '..', '--trace', 'trace.log'], {
      env: { FIXTURE_TAP_SPEAKER: 'blind' },
    });
    expect(result).toMatchObject({
      stdout: 'secret words\n',
      stderr: expect.stringMatching(/source committed\n$/),
    });
    expect(readFileSync(join(cliFixture.project, 'trace.log'), 'utf8')).toContain('session/prompt');
  });
});

describe('hnx-tap chat, piped', () => {
  it('sends each line as text in one session, and stops at the first failure', async () => {
    const result = await (await createCliFixture()).runPiped(['chat'], {
      input: '\ufeffone\r\n\r\n/quit\r\npermission\r\nthree\r\n',
    });
    expect(result).toMatchObject({ exitCode: 4, stdout: 'one\n\n/quit\n\nrejected\n' });
    const [first, second] = result.stderr.match(/session \S+/g);
    expect(second).toBe(first);
  });
});
