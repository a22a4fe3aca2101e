import { globSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { openChannel } from '../../../src/index.js';
import { CTRL_C, createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { isRc8 } from '../../support/dsh-session.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

const KEY = 'sk-very-secret';
const LOGIN_REQUIRED_ERROR = { error: { code: -32000, message: expect.stringContaining('hnx-tap login') } };

async function createFixtureWithoutKey() {
  const cliFixture = await createCliFixture({ dsh });
  delete cliFixture.env.DEEPSEEK_API_KEY;
  return cliFixture;
}

// A running daemon can delete a file between the listing and the read.
function containsKey(path) {
  try {
    return statSync(path).isFile() && readFileSync(path).includes(KEY);
  } catch (error) {
    if (error.code !== 'ENOENT') throw error;
    return false;
  }
}

const findFilesWithKey = ({ home }) =>
  globSync(['**', '.*/**', '.*/.*'], { cwd: home, exclude: ['**/node_modules'] }).filter((name) =>
    containsKey(join(home, name)),
  );

const readStoredKey = ({ dshHome }) =>
  /DEEPSEEK_API_KEY: (.*)/.exec(readFileSync(join(dshHome, '.credentials.yaml'), 'utf8'))[1];

async function runDoctorKeyCheck(cliFixture) {
  const { stdout } = await cliFixture.runPiped(['doctor', '--json']);
  expect(stdout).not.toContain(KEY);
  return parseJsonLines(stdout).find(({ check }) => check === 'api key');
}

describeDsh('Logging in', () => {
  it('is offered to an editor, and takes effect without a restart until logout', async () => {
    const cliFixture = await createFixtureWithoutKey();
    const client = cliFixture.startAgent();
    const createSession = () => client.request('session/new', { cwd: cliFixture.project, mcpServers: [] });
    expect((await client.initialize()).authMethods).toEqual([]);
    const [legacyMethod] = (await client.initialize({ _meta: { 'terminal-auth': true } })).authMethods;
    expect(legacyMethod._meta['terminal-auth']).toMatchObject({
      command: process.execPath,
      args: [expect.stringContaining('cli.js'), 'acp', '--login'],
    });
    const [method] = (await client.initialize({ auth: { terminal: true } })).authMethods;
    expect(await client.request('auth/status')).toEqual({ state: 'unauthenticated', accounts: [] });
    await expect(createSession()).rejects.toMatchObject(LOGIN_REQUIRED_ERROR);
    await expect(client.request('authenticate', { methodId: method.id })).rejects.toMatchObject(
      LOGIN_REQUIRED_ERROR,
    );

    const terminal = cliFixture.terminal(['acp', '--', ...method.args]);
    await terminal.waitForText('API key');
    terminal.type(`${KEY}x\x7f\r`);
    expect(await terminal.exited).toBe(0);
    expect(terminal.raw).not.toContain('secret');
    expect(await client.request('auth/status')).toMatchObject({ state: 'authenticated' });
    const { sessionId } = await createSession();
    await client.prompt(sessionId, cliFixture.model.script(['In.']));
    expect(readStoredKey(cliFixture)).toBe(KEY);
    expect(findFilesWithKey(cliFixture)).toEqual([join('.dsh', '.credentials.yaml')]);

    await client.request('logout');
    await expect(client.prompt(sessionId, 'Again')).rejects.toMatchObject(LOGIN_REQUIRED_ERROR);
    expect(client.messages.filter((message) => message.method === 'auth/status_update')).toMatchObject([
      { params: { state: 'unauthenticated' } },
    ]);
    expect(findFilesWithKey(cliFixture)).toEqual([]);
  });

  it('stores a key from stdin, which doctor and a daemon session then use', async () => {
    const cliFixture = await createFixtureWithoutKey();
    cliFixture.useDaemon();
    expect(await runDoctorKeyCheck(cliFixture)).toMatchObject({
      status: 'failed',
      remedy: 'Run `hnx-tap login`, or export DEEPSEEK_API_KEY.',
    });
    await using channel = await openChannel({ cwd: cliFixture.project, env: cliFixture.env, daemon: true });
    const session = await channel.newSession();
    const input = Buffer.from(`\ufeff"${KEY}" \r\n`, 'utf16le');
    expect(await cliFixture.runPiped(['login'], { input })).toMatchObject({ exitCode: 0, stderr: '' });
    await expect.poll(() => session.prompt('Hello').result.then(() => true, String)).toBe(true);
    expect(readStoredKey(cliFixture)).toBe(KEY);
    expect(await runDoctorKeyCheck(cliFixture)).toMatchObject({
      status: 'ok',
      detail: expect.stringContaining('store'),
    });
    await expect(channel.login(KEY, { provider: 'none' })).rejects.toThrow(
      'Providers that do: deepseek-official',
    );
    await expect(channel.login(undefined)).rejects.toThrow('it is empty');
    writeFileSync(join(cliFixture.dshHome, '.env'), 'DEEPSEEK_API_KEY=other\n');
    expect((await cliFixture.runPiped(['logout'])).stdout).toMatch(
      /^Removed.*still finds DEEPSEEK_API_KEY in the \.env/,
    );
    expect(findFilesWithKey(cliFixture)).toEqual([]);
  });

  it('uses a key that is added to the project’s .env after a failed session/new', async () => {
    const cliFixture = await createFixtureWithoutKey();
    cliFixture.useDaemon();
    const client = cliFixture.startAgent();
    await client.initialize();
    const createSession = () => client.request('session/new', { cwd: cliFixture.project, mcpServers: [] });
    await expect(createSession()).rejects.toMatchObject(LOGIN_REQUIRED_ERROR);
    writeFileSync(join(cliFixture.project, '.env'), `DEEPSEEK_API_KEY=${KEY}\n`);
    expect(await createSession()).toHaveProperty('sessionId');
  });

  it('allows a session if another provider has a key', async () => {
    const cliFixture = await createFixtureWithoutKey();
    const provider = {
      api: 'openai-completions',
      baseURL: cliFixture.model.url,
      apiKeyEnv: 'MY_KEY',
      models: [{ id: 'm' }],
    };
    writeFileSync(
      join(cliFixture.dshHome, 'settings.yaml'),
      JSON.stringify({ 'llm-pi-ai': { providers: { mine: provider } } }),
    );
    await using channel = await openChannel({ cwd: cliFixture.project, env: cliFixture.env });
    const createSession = () => channel.request('session/new', { cwd: cliFixture.project, mcpServers: [] });
    await expect(createSession()).rejects.toMatchObject({ code: -32000 });
    const { state, keys } = await channel.login(KEY, { provider: 'mine' });
    expect(state).toBe('unauthenticated');
    expect(keys.filter(({ isStored }) => isStored)).toMatchObject([{ name: 'MY_KEY' }]);
    // rc.8 has no model option, so its sessions cannot use another provider.
    if (!isRc8) expect(await createSession()).toHaveProperty('sessionId');
  });

  it('rejects an invalid key without echoing it, and exits on Ctrl-C', async () => {
    const cliFixture = await createFixtureWithoutKey();
    for (const [args, input, expectedError] of [
      [[KEY], '', 'takes no argument'],
      [[], '\n', 'empty'],
      [[], `${KEY}\n${KEY}\n`, 'more than one line'],
      [[], `DEEPSEEK_API_KEY=${KEY}`, "variable's name"],
      [[], `“${KEY}”`, 'ASCII'],
    ]) {
      const { exitCode, stderr } = await cliFixture.runPiped(['login', ...args], { input });
      expect(exitCode).toBe(2);
      expect(stderr).toContain(expectedError);
      expect(stderr).not.toContain(KEY);
    }
    const terminal = cliFixture.terminal(['--login']);
    await terminal.waitForText('API key');
    terminal.type(KEY + CTRL_C);
    expect(await terminal.exited).toBe(130);
    expect(findFilesWithKey(cliFixture)).toEqual([]);
  });
});
