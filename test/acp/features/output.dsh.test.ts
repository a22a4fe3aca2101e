import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { cancelPrompt, createBashStep, getToolCalls } from '../../support/acp.js';
import { createCliFixture } from '../../support/cli-fixture.js';
import { isRc8 } from '../../support/dsh-session.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';
import { openSharedSession, reopenSession } from './helpers.js';

const hasLiveOutput = isAtLeast('0.2');
const capabilities = { _meta: { terminal_output: true } };
const formatWaitCommand = (file) => `until [ -e ${file} ]; do sleep 0.02; done`;
const touchFile = (testEnv, file) => writeFileSync(join(testEnv.project, file), '');
const getLastModelMessages = (model) => JSON.stringify(model.requests.at(-1).messages);

/** Builds terminal blocks as Zed does: `tool_call` creates one, and only `tool_call_update` adds output. */
function getTerminals(client, id) {
  const terminalsById = new Map();
  for (const { sessionUpdate, title, _meta = {} } of client.getUpdates(id)) {
    const { terminal_info: info, terminal_output: output, terminal_exit: exit } = _meta;
    if (sessionUpdate === 'tool_call' && info)
      terminalsById.set(info.terminal_id, { title, cwd: info.cwd, data: '' });
    if (sessionUpdate !== 'tool_call_update') continue;
    if (output) terminalsById.get(output.terminal_id).data += output.data;
    if (exit) terminalsById.get(exit.terminal_id).exit = exit.signal ?? exit.exit_code;
  }
  return [...terminalsById.values()];
}

const COMMAND_WITH_ESCAPES = String.raw`printf '\033[31moops\033]0;title\n'; exit 3`;

function expectTerminalBlock(client, id, cwd) {
  expect(getTerminals(client, id)).toMatchObject([
    { title: expect.stringContaining('printf'), cwd, exit: 3 },
  ]);
  expect(getTerminals(client, id)[0].data.trim()).toBe('\x1b[31moops␛]0;title');
  const [{ status, content, toolCallId }] = getToolCalls(client, id);
  expect(status).toBe('failed');
  expect(content.at(-1)).toEqual({ type: 'terminal', terminalId: toolCallId });
}

describeDsh('Terminal blocks', () => {
  it('have the output and the exit code', async () => {
    const { client, id, sendPrompt, testEnv } = await openSharedSession({ capabilities });
    await sendPrompt([createBashStep(COMMAND_WITH_ESCAPES)]);
    expectTerminalBlock(client, id, testEnv.project);
  });

  it.skipIf(isRc8)('are replayed by session/load', async () => {
    const { client, id, sendPrompt, testEnv } = await openSharedSession({ capabilities });
    await sendPrompt([createBashStep(COMMAND_WITH_ESCAPES)]);
    await client.stop();
    const { client: loadingClient } = await reopenSession(testEnv, id, { capabilities });
    expectTerminalBlock(loadingClient, id, testEnv.project);
  });
});

describeDsh('Live command output and /jobs', () => {
  it.skipIf(!hasLiveOutput)(
    'is complete, not duplicated and bounded in size, and continues in the background',
    async () => {
      const { client, id, sendPrompt, testEnv, model } = await openSharedSession({ capabilities });
      const getLastTerminal = () => getTerminals(client, id).at(-1);
      const splitCharacterTurn = sendPrompt([
        createBashStep(
          String.raw`printf 'A\346\261'; ${formatWaitCommand('a')}; printf '\211\360\237\230'; ${formatWaitCommand('b')}; printf '\200\n'`,
        ),
      ]);
      await expect.poll(() => getLastTerminal()?.data).toBe('A');
      touchFile(testEnv, 'a');
      await expect.poll(() => getLastTerminal().data).toBe('A汉');
      touchFile(testEnv, 'b');
      await splitCharacterTurn;
      expect(getLastTerminal()).toMatchObject({ data: 'A汉😀\n', exit: 0 });
      expect(getLastModelMessages(model)).toContain('A汉😀');

      await sendPrompt([createBashStep('seq 100000')]);
      expect(
        getLastTerminal().data === Array.from({ length: 100_000 }, (_, index) => `${index + 1}\n`).join(''),
      ).toBe(true);

      await sendPrompt([createBashStep('yes 汉字汉字汉字 | head -n 5300000; echo END')]);
      const { data } = getLastTerminal();
      // Compared as booleans, because a failure message must not contain megabytes of output.
      expect({
        hasReplacementCharacter: data.includes('\uFFFD'),
        hasTruncationNotice: data.includes('bytes not shown'),
      }).toEqual({ hasReplacementCharacter: false, hasTruncationNotice: true });
      expect(data.length).toBeLessThan(10e6);
      expect(data.slice(-7)).toBe('汉字\nEND\n');

      const cancelledTurn = sendPrompt([createBashStep('echo begun; sleep 600')]);
      await expect.poll(() => getLastTerminal().data).toBe('begun\n');
      cancelPrompt(client, id);
      await cancelledTurn;
      expect(getToolCalls(client, id).at(-1).status).toBe('failed');
      expect(getLastTerminal()).toHaveProperty('exit');

      await sendPrompt([
        createBashStep(`echo one; ${formatWaitCommand('c')}; echo two; sleep 600`, { timeoutMs: 300 }),
      ]);
      touchFile(testEnv, 'c');
      await expect.poll(() => getLastTerminal().data).toBe('one\ntwo\n');
      await client.prompt(id, '/jobs');
      const [, jobName] = /Job (\w+)\n.*sleep 600\none\ntwo/s.exec(client.getText(id));
      await expect(client.prompt(id, '/jobs end nope')).rejects.toThrow(jobName);
      const requestCount = model.requests.length;
      await client.prompt(id, `/jobs end ${jobName}`);
      expect(getLastTerminal()).toMatchObject({ data: 'one\ntwo\n', exit: 'SIGTERM' });
      await client.prompt(id, '/jobs');
      expect(client.getText(id)).toContain(`Ended ${jobName}.\n\nNo job runs`);
      await sendPrompt(['Fine.']);
      expect(model.requests).toHaveLength(requestCount + 1);
      expect(getLastModelMessages(model)).toContain('has ended the background job');
    },
  );

  it.skipIf(!hasLiveOutput)(
    'is sent as text to a client without terminal blocks, and in full to a client that attaches later',
    async () => {
      const cliFixture = await createCliFixture({ dsh, shared: true });
      cliFixture.useDaemon();
      const { client, id } = await cliFixture.openSession();
      const command = `echo one; ${formatWaitCommand('a')}; echo two; ${formatWaitCommand('b')}`;
      await client.prompt(
        id,
        cliFixture.model.script([createBashStep(command, { run_in_background: true })]),
      );
      const getOutputText = () => getToolCalls(client, id)[0].content[1].content.text;
      await expect.poll(getOutputText).toBe('```\none\n```');
      const attachedClient = cliFixture.startAgent();
      await attachedClient.initialize(capabilities);
      await attachedClient.request('_hnx/attach', { sessionId: id });
      touchFile(cliFixture, 'a');
      await expect.poll(getOutputText).toBe('```\none\ntwo\n```');
      touchFile(cliFixture, 'b');
      await expect
        .poll(() => getTerminals(attachedClient, id))
        .toMatchObject([{ data: 'one\ntwo\n', exit: 0 }]);
    },
  );

  it.skipIf(!hasLiveOutput)('is printed line by line in the terminal', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const child = cliFixture.runPiped([
      'run',
      cliFixture.model.script([createBashStep(`seq 11 12; ${formatWaitCommand('a')}; printf 汉; exit 2`)]),
    ]);
    await expect.poll(() => child.printed.stderr).toContain('  11\n  12\n');
    touchFile(cliFixture, 'a');
    expect((await child).stderr).toMatch(
      /^▸ \$ seq.*\n {2}11\n {2}12\n {2}汉\n✗ \$ seq.*\(exit 2\)\nsession/,
    );
  });
});

describeDsh('Skills', () => {
  it('are listed as commands, and are sent to the model when invoked', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const writeSkill = (name, frontMatter = '') => {
      const directory = join(cliFixture.project, '.dsh', 'skills', name);
      mkdirSync(directory, { recursive: true });
      writeFileSync(
        join(directory, 'SKILL.md'),
        `---\nname: ${name}\ndescription: About ${name}\n${frontMatter}---\nBODY OF ${name}\n`,
      );
    };
    writeSkill('tidy');
    writeSkill('compact');
    writeSkill('secret', 'user-invocable: false\n');
    const { client, id } = await cliFixture.openSession();
    const getSkillCommands = () =>
      client
        .getUpdates(id, 'available_commands_update')
        .at(-1)
        ?.availableCommands.flatMap(({ name, description }) => (description.startsWith('About') ? name : []));
    await expect.poll(getSkillCommands).toEqual(['tidy']);
    writeSkill('later');
    await client.prompt(id, '/tidy now');
    expect(getLastModelMessages(cliFixture.model).match(/\/tidy now|BODY OF \w+/g)).toEqual([
      '/tidy now',
      'BODY OF tidy',
    ]);
    await expect.poll(() => client.prompt(id, 'hello').then(getSkillCommands)).toEqual(['later', 'tidy']);
  });
});
