import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { openChannel } from '../../../../src/index.js';
import { createBashStep, createEscalatedBashStep, selectOption } from '../../../support/acp.js';
import { createCliFixture } from '../../../support/cli-fixture.js';
import { describeDsh, dsh } from '../../../support/real-dsh.js';

describeDsh('always allow', () => {
  it("keeps an editor's rule for that command and project, outside plan mode, until /rules removes it", async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const { client, id } = await cliFixture.openSession();
    const requestedOptions = [];
    client.onRequest = (_, { options }) =>
      selectOption(requestedOptions.push(options) === 1 ? 'allow-always' : 'reject-once');
    const command = 'echo x >> ../log';
    const requestsPermission = async (call, session = id) => {
      const before = requestedOptions.length;
      await client.prompt(session, cliFixture.model.script([call], ['Done.']));
      return requestedOptions.length > before;
    };
    expect(await requestsPermission(createEscalatedBashStep(command))).toBe(true);
    expect(await requestsPermission(createEscalatedBashStep(command))).toBe(false);
    expect(requestedOptions[0].map(({ kind }) => kind)).toEqual([
      'allow_once',
      'allow_always',
      'reject_once',
    ]);
    const ruleDescription = `exactly "${command}", outside the sandbox, in ${cliFixture.project}, with no added variables`;
    expect(requestedOptions[0][1].name).toBe(`Always allow ${ruleDescription}`);

    const subdirectory = join(cliFixture.project, 'sub');
    mkdirSync(subdirectory);
    expect(await requestsPermission(createEscalatedBashStep(`${command}; mkdir b`))).toBe(true);
    expect(
      await requestsPermission(
        createBashStep(command, { ...createEscalatedBashStep(command).args, workdir: 'sub' }),
      ),
    ).toBe(true);
    expect(
      await requestsPermission(createEscalatedBashStep(command), await client.newSession(subdirectory)),
    ).toBe(true);
    await client.request('session/set_mode', { sessionId: id, modeId: 'plan' });
    expect(await requestsPermission(createEscalatedBashStep(command))).toBe(true);
    await client.request('session/set_mode', { sessionId: id, modeId: 'workspace-write' });
    expect(readFileSync(join(cliFixture.home, 'log'), 'utf8')).toBe('x\nx\n');

    await client.prompt(id, '/rules');
    expect(client.getText(id)).toContain(`1. ${ruleDescription}\n`);
    await expect(client.prompt(id, '/rules remove 2')).rejects.toThrow('names no rule');
    await client.prompt(id, '/rules remove 1');
    expect(await requestsPermission(createEscalatedBashStep(command))).toBe(true);
  });

  it('shares rules between the terminal and the library, which also supports schema, allow, maxSteps and systemPrompt', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const { model } = cliFixture;
    const terminal = cliFixture.terminal([
      'run',
      model.script([createEscalatedBashStep('touch ../a')], ['Done.']),
    ]);
    await terminal.waitForText(/2\. Always allow exactly "touch \.\.\/a"/);
    await terminal.enterLine('a', 'Allow?');
    expect(await terminal.exited).toBe(0);

    const offeredOptions = [];
    await using channel = await openChannel({
      ...cliFixture.channelOptions,
      onPermission: ({ always }) => offeredOptions.push(always) && 'always',
    });
    const session = await channel.newSession({ systemPrompt: 'PELICAN' });
    const writeCall = {
      tool: 'write',
      args: {
        file_path: '../b',
        content: 'b',
        sandbox_permissions: 'danger-full-access',
        justification: 'needed',
      },
    };
    const steps = [
      ['First.', createEscalatedBashStep('touch ../a')],
      [createEscalatedBashStep('mkdir ../c')],
      [writeCall],
      [writeCall],
      ['[1]'],
      ['["1"]'],
    ];
    const schema = { $schema: 'http://json-schema.org/draft-07/schema#', items: { type: 'string' } };
    const result = await session.prompt(model.script(...steps), { schema, allow: ['bash(mkdir *)'] }).result;
    expect(result).toMatchObject({ text: 'First.\n\n[1]\n\n["1"]', answer: '["1"]', value: ['1'] });
    expect(offeredOptions).toEqual([
      `Always allow any write or deletion of ${join(cliFixture.home, 'b')}, outside the sandbox`,
    ]);
    expect(['a', 'b', 'c'].every((name) => existsSync(join(cliFixture.home, name)))).toBe(true);
    expect(JSON.stringify(model.requests.at(-1))).toContain('PELICAN');

    const limitedTurn = session.prompt(model.script(['So far.', createBashStep('true')]), { maxSteps: 1 });
    expect(await limitedTurn.result).toMatchObject({ stopReason: 'max_turn_requests', answer: 'So far.' });
    await expect(session.prompt('x', { allow: ['npm test'] }).result).rejects.toThrow('is not a rule');
    await expect(session.prompt('x', { schema: { type: 'bird' } }).result).rejects.toThrow(
      'schema is invalid',
    );
  });
});

describeDsh('rules', () => {
  it('that are stored do not apply to `run --mode read-only`, and none applies in plan mode', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    await cliFixture.runPiped(['run', '/rules add bash(touch *)']);
    const runTouch = async (name, ...flags) => {
      const prompt = cliFixture.model.script([createEscalatedBashStep(`touch ../${name}`)], ['Done.']);
      const { exitCode, stderr } = await cliFixture.runPiped(['run', ...flags, prompt]);
      return {
        exitCode,
        isCreated: existsSync(join(cliFixture.home, name)),
        hasHint: stderr.includes("--allow '"),
      };
    };
    const allow = ['--allow', 'bash(touch *)'];
    expect(await runTouch('a', '--mode', 'Read-Only')).toEqual({
      exitCode: 4,
      isCreated: false,
      hasHint: true,
    });
    expect(await runTouch('b', '--mode', 'read-only', ...allow)).toMatchObject({
      exitCode: 0,
      isCreated: true,
    });
    expect(await runTouch('c', '--mode', 'plan', ...allow)).toEqual({
      exitCode: 4,
      isCreated: false,
      hasHint: false,
    });
  });
});
