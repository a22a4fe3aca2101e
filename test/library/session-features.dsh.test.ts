import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it, onTestFinished } from 'vitest';
import { type ChannelOptions, openChannel, type Session } from '../../src/index.js';
import { createShellOutputBlock } from '../../src/session/client/shell-output.js';
import { createBashStep, createEscalatedBashStep } from '../support/acp.js';
import { createPatchedCommand, createPluginRow } from '../support/dsh-session.js';
import { createTestEnvironment } from '../support/environment.js';
import { describeDsh, dsh, isAtLeast } from '../support/real-dsh.js';

const SECRET = 'secret-greeting';
const validServer = {
  name: 'greeter',
  command: 'node',
  args: [fileURLToPath(new URL('../support/plugins/mcp-server.mjs', import.meta.url))],
  env: [{ name: 'GREETING', value: SECRET }],
};

/** `rows` is an extra dsh patch. */
async function openTestChannel(options: ChannelOptions = {}, rows?: object[]) {
  const testEnv = await createTestEnvironment({ dsh, shared: true });
  const args = rows && createPatchedCommand(testEnv, rows).slice(-2);
  const channel = await openChannel({ ...testEnv.channelOptions, args, ...options });
  onTestFinished(() => channel.close());
  const getLastRequestText = (): string => JSON.stringify(testEnv.model.requests.at(-1).messages);
  return { testEnv, model: testEnv.model, channel, getLastRequestText };
}

const getReply = async (session: Session, input: string): Promise<string> =>
  (await session.prompt(input).result).text;

describeDsh('a session of the library', () => {
  describe.skipIf(!isAtLeast('0.2'))('on dsh 0.2 or later', () => {
    it('sends the reason for a rejection to the next step of the turn, and lists the call in refused', async () => {
      const { channel, model, testEnv, getLastRequestText } = await openTestChannel({
        onPermission: () => ({ reject: '/undo, and put it in docs/' }),
      });
      const session = await channel.newSession();
      const turn = session.prompt(model.script([createEscalatedBashStep('touch ../rejected')]), {
        effort: 'low',
      });
      const events = await Array.fromAsync(turn);
      expect(events.filter(({ type }) => type === 'turn_start')).toHaveLength(1);
      expect(model.requests).toHaveLength(2);
      expect(getLastRequestText()).toContain('I rejected the bash call: /undo, and put it in docs/');
      expect(existsSync(join(testEnv.home, 'rejected'))).toBe(false);
      expect((await turn.result).refused).toMatchObject([{ tool: 'bash', title: 'touch ../rejected' }]);
      expect((await session.prompt(model.script(['Next.'])).result).refused).toEqual([]);
    });

    it('sends shell output to the model without loading a skill that it names', async () => {
      const { channel, model, testEnv, getLastRequestText } = await openTestChannel();
      const skillDirectory = join(testEnv.project, '.agents', 'skills', 'deploy');
      mkdirSync(skillDirectory, { recursive: true });
      writeFileSync(
        join(skillDirectory, 'SKILL.md'),
        '---\nname: deploy\ndescription: Deploys\n---\nSKILL-BODY\n',
      );
      const session = await channel.newSession();
      const block = createShellOutputBlock({
        command: 'ls /deploy',
        output: 'run /deploy now\n',
        exitCode: 2,
      });
      await session.prompt([{ type: 'text', text: 'Why?' }, block]).result;
      expect(getLastRequestText()).toContain('(exit code 2):\\n$ ls /deploy\\nrun /deploy now');
      expect(getLastRequestText()).not.toContain('SKILL-BODY');
      await session.prompt(`/deploy ${model.script(['Done.'])}`).result;
      expect(getLastRequestText()).toContain('SKILL-BODY');
    });

    it('stores the title of /rename, and rejects a missing title', async () => {
      const { channel, model, testEnv } = await openTestChannel();
      const session = await channel.newSession();
      await getReply(session, model.script(['Stored.']));
      expect(await getReply(session, '/rename 购物车 *bug*')).toContain('`购物车 *bug*`');
      await expect(getReply(session, '/rename')).rejects.toThrow('the title is missing');
      expect(await channel.listSessions({ cwd: testEnv.project })).toMatchObject([{ title: '购物车 *bug*' }]);
    });

    it('takes the names of the command line, and can select the default model again after a resume', async () => {
      const { channel, model } = await openTestChannel();
      const defaultModel = (await channel.newSession()).model;
      const session = await channel.newSession({ model: 'deepseek-flash', effort: 'low', mode: 'read-only' });
      expect(session).toMatchObject({ model: 'deepseek-flash', effort: 'low', mode: 'read-only' });
      await getReply(session, model.script(['Stored.']));
      await session.close();
      const resumedSession = await channel.resumeSession(session.id);
      expect(resumedSession.model).toBe('deepseek-flash');
      await resumedSession.configure({ model: defaultModel });
      await getReply(resumedSession, model.script(['Again.']));
      expect(model.requests.map((request) => request.model)).toEqual(['deepseek-flash', defaultModel]);
      await expect(channel.newSession({ model: 'no-such-model' })).rejects.toThrow(
        'unknown model "no-such-model"',
      );
    });

    it('applies config.yaml only with the config option, below explicit options', async () => {
      const { channel, testEnv } = await openTestChannel({ config: true });
      const configPath = join(dirname(testEnv.runDir), 'config.yaml');
      writeFileSync(configPath, 'mode: read-only\nmodel: deepseek-flash\n', { mode: 0o600 });
      onTestFinished(() => rmSync(configPath));
      const session = await channel.newSession({ mode: 'workspace-write' });
      expect(session).toMatchObject({ mode: 'workspace-write', model: 'deepseek-flash' });
      await using plainChannel = await openChannel(testEnv.channelOptions);
      expect((await plainChannel.newSession()).model).not.toBe('deepseek-flash');
    });

    it('sends the reason for a rejection to the subagent that made the call', async () => {
      // The plugin allows subagents to request permission.
      const { channel, model } = await openTestChannel({ onPermission: () => ({ reject: 'use docs/' }) }, [
        createPluginRow('user-plugin'),
      ]);
      const prompt = model.script([createEscalatedBashStep('touch ../rejected')]);
      const subagentCall = {
        tool: 'subagent',
        args: { description: 'Helper', prompt, run_in_background: false },
      };
      const { refused } = await (await channel.newSession()).prompt(model.script([subagentCall])).result;
      expect(refused).toHaveLength(1);
      const getSubagentRequests = (): string[] =>
        model.requests
          .map(({ messages }) => JSON.stringify(messages))
          .filter((text) => text.includes('touch ../rejected') && !text.includes('Helper'));
      await expect.poll(() => getSubagentRequests()[0]).toContain('I rejected the bash call: use docs/');
    });

    it('lists MCP servers in /mcp, reports those that a resume lacks, and stores only their names', async () => {
      const notices: string[] = [];
      const { channel, model, testEnv } = await openTestChannel({
        onEvent: (_sessionId, event) => event.type === 'notice' && notices.push(event.text),
      });
      const brokenServer = { name: 'broken', command: 'hnx-no-such-program', args: [], env: [] };
      const session = await channel.newSession({ mcpServers: [validServer, brokenServer] });
      await getReply(session, model.script(['Stored.']));
      expect(await getReply(session, '/mcp')).toMatch(
        /`greeter`: connected, 1 tool\n.*`broken`: failed: .*not on PATH/,
      );
      await session.close();

      const resumedSession = await channel.resumeSession(session.id);
      expect(await getReply(resumedSession, '/mcp')).toContain('`greeter`: missing');
      expect(notices.at(-1)).toContain('had the MCP server "greeter", and now lacks it');
      expect((await resumedSession.fork()).mcpServers).toEqual([{ name: 'greeter', state: 'missing' }]);

      const directory = join(dirname(testEnv.runDir), 'settings');
      const readStoredFiles = (): string[] =>
        readdirSync(directory)
          .map((name) => readFileSync(join(directory, name), 'utf8'))
          .filter((text) => text.includes('greeter'));
      expect(readStoredFiles()).toEqual(Array(2).fill('{"version":1,"names":["greeter"]}\n'));
      await channel.deleteSession(session.id);
      expect(readStoredFiles()).toHaveLength(1);
    });

    it.each(['stored', 'live'])('forks a %s session into its renamed directory', async (state) => {
      const { channel, model, testEnv, getLastRequestText } = await openTestChannel();
      const [oldCwd, cwd] = [join(testEnv.project, 'old'), join(testEnv.project, '新 name')];
      mkdirSync(oldCwd);
      const session = await channel.newSession({ cwd: oldCwd });
      await getReply(session, model.script([createBashStep('touch before')], ['First answer.']));
      if (state === 'stored') await session.close();
      renameSync(oldCwd, cwd);
      await expect(channel.loadSession(session.id, { cwd })).rejects.toThrow(`--fork ${session.id} --cwd`);
      const fork = await channel.forkSession(session.id, { cwd });
      await getReply(fork, model.script([createBashStep('touch after')]));
      expect(getLastRequestText()).toMatch(/First answer\..*The working directory has moved/);
      expect(readdirSync(cwd).sort()).toEqual(['after', 'before']);
      expect(existsSync(oldCwd)).toBe(false);
    });
  });
});
