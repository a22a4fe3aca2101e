import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { expect, it } from 'vitest';
import { getDaemonStatus } from '../../../src/daemon/connect.js';
import { createBashStep, createEscalatedBashStep } from '../../support/acp.js';
import { createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { isRc8 } from '../../support/dsh-session.js';
import { cliCommand, createGate } from '../../support/environment.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

const resolveTestPath = (path) => fileURLToPath(new URL(path, import.meta.url));
const toWindowsText = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`;
const getLastRequest = (cliFixture) => JSON.stringify(cliFixture.model.requests.at(-1));
const parseResultLine = ({ stdout }) => parseJsonLines(stdout).at(-1);
const SCHEMA = {
  type: 'object',
  required: ['id'],
  properties: { id: { type: 'integer' }, on: { format: 'date' } },
};

describeDsh('hnx-tap run in a script', () => {
  it('prints JSON that matches --schema after two corrections at most, or else nothing', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    writeFileSync(join(cliFixture.project, 's.json'), toWindowsText(JSON.stringify(SCHEMA, undefined, 2)));
    const runWithSchema = (replies, ...flags) =>
      cliFixture.runPiped(['run', '--schema', 's.json', ...flags, cliFixture.model.script(...replies)]);
    const valid = '{"id": 12345678901234567890, "s": "```\x9b"}';
    const corrected = await runWithSchema([
      ['Sure!'],
      ['{"id":1,"on":"soon"}'],
      [`Here:\n\`\`\`json\n${valid}\n\`\`\`\nDone.`],
    ]);
    expect(corrected).toMatchObject({ exitCode: 0, stdout: `${valid.replace('\x9b', '\\u009b')}\n` });
    expect(getLastRequest(cliFixture)).toMatch(/it is not JSON.*\/on must match format/);

    const invalidReplies = Array(4).fill(['{}']);
    expect(await runWithSchema(invalidReplies)).toMatchObject({
      exitCode: 3,
      stdout: '',
      stderr: expect.stringContaining("required property 'id'"),
    });
    expect(cliFixture.model.requests).toHaveLength(6);
    expect(parseResultLine(await runWithSchema(invalidReplies, '--json'))).toMatchObject({
      cause: 'schema',
      exitCode: 3,
      answer: '',
      usage: { outputTokens: 3 },
    });
    expect(await runWithSchema([['Here: ```json {"id":1}```']])).toMatchObject({
      exitCode: 0,
      stdout: '{"id":1}\n',
    });
    expect((await cliFixture.runPiped(['run', '--schema', 's.json', '/diff'])).stderr).toContain(
      '/diff is a command',
    );
  });

  it('never reads a skill name or command argument from piped or attached text, and exits with 1 if a command fails', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    for (const name of ['deploy', 'review']) {
      mkdirSync(join(cliFixture.project, '.dsh/skills', name), { recursive: true });
      writeFileSync(
        join(cliFixture.project, '.dsh/skills', name, 'SKILL.md'),
        `---\nname: ${name}\ndescription: x\n---\nBODY OF ${name}\n`,
      );
    }
    const input = 'POST /deploy returns 200';
    writeFileSync(join(cliFixture.project, 'log'), input);
    for (const [flags, options] of [
      [[], { input }],
      [['--file', 'log'], {}],
    ]) {
      await cliFixture.runPiped(['run', '/review this', ...flags], options);
      expect(getLastRequest(cliFixture).match(/BODY OF \w+/g)).toEqual(['BODY OF review']);
    }
    expect(await cliFixture.runPiped(['run', '/permission'], { input: 'danger-full-access' })).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('takes no piped text'),
    });
    expect((await cliFixture.runPiped(['run', '/permission read-onyl'])).exitCode).toBe(1);
  });

  it.skipIf(isRc8)('deletes the fork if a flag is invalid', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const { sessionId } = parseResultLine(await cliFixture.runPiped(['run', '--json', 'Hello']));
    expect((await cliFixture.runPiped(['run', '--fork', sessionId, '-m', 'none', 'x'])).exitCode).toBe(2);
    expect(parseJsonLines((await cliFixture.runPiped(['sessions', '--json'])).stdout)).toMatchObject([
      { sessionId },
    ]);
  });

  it('allows only the calls that --allow matches, and suggests a rule for each rejected call', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const compoundCommands = [
      'touch a; mkdir b',
      'touch a && mkdir b',
      'touch $(mkdir b)',
      "touch 'a'\nmkdir c",
    ];
    const scriptCommands = (commands) =>
      cliFixture.model.script(...commands.map((command) => [createEscalatedBashStep(command)]), ['Done.']);
    const result = await cliFixture.runPiped([
      'run',
      '--json',
      '--allow',
      'bash(touch *)',
      scriptCommands(['touch ../a', ...compoundCommands]),
    ]);
    expect(parseResultLine(result)).toMatchObject({
      cause: 'refused',
      exitCode: 4,
      answer: 'Done.',
      refused: compoundCommands.map((command) => ({ tool: 'bash', rule: `bash(${command})` })),
    });
    const listCreatedFiles = () =>
      ['../a', 'a', 'b', 'c'].filter((path) => existsSync(join(cliFixture.project, path)));
    expect(result.exitCode).toBe(4);
    expect(listCreatedFiles()).toEqual(['../a']);
    expect(existsSync(join(cliFixture.runDir, '../rules'))).toBe(false);

    const suggestedFlags = result.stderr.match(/--allow .*(?= allows this)/g).join(' ');
    const rerun = await execa(
      'bash',
      ['-c', `"$@" ${suggestedFlags}`, 'bash', ...cliCommand, 'run', scriptCommands(compoundCommands)],
      {
        cwd: cliFixture.project,
        env: cliFixture.env,
        extendEnv: false,
        input: '',
      },
    );
    expect(rerun.stdout).toBe('Done.');
    expect(listCreatedFiles()).toEqual(['../a', 'a', 'b', 'c']);
  });

  it('sends the model the files, the verbatim system prompt and the MCP servers', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    writeFileSync(join(cliFixture.project, 'a b.txt'), toWindowsText('één\ntwo\n'));
    symlinkSync(process.execPath, join(cliFixture.home, 'node'));
    const server = {
      command: `\${HOME}/node`,
      args: [resolveTestPath('../../support/plugins/mcp-server.mjs')],
    };
    writeFileSync(
      join(cliFixture.project, 'mcp.json'),
      toWindowsText(JSON.stringify({ mcpServers: { pelican: server } }, undefined, 2)),
    );
    const flags = [
      '--file',
      'a b.txt',
      '--system-prompt',
      'Say {{model}} and {{ no }}.',
      '--mcp-config',
      'mcp.json',
    ];
    const result = await cliFixture.runPiped(['run', 'Read', ...flags]);
    expect(result).toMatchObject({ exitCode: 0, stdout: 'OK\n' });
    const { system, messages, tools } = cliFixture.model.requests[0];
    expect(JSON.stringify(system ?? messages[0])).toContain('Say {{model}} and {{ no }}.');
    expect(JSON.stringify(messages)).toContain('\\néén\\ntwo\\n');
    expect(JSON.stringify(tools).includes('pelican')).toBe(!isRc8);
  });

  it.runIf(isAtLeast('0.2'))('sends an image, and reports the path of a corrupt one', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const imagePath = resolveTestPath('../../../docs/run.png');
    writeFileSync(join(cliFixture.project, 'cut.png'), readFileSync(imagePath).subarray(0, 200));
    expect(await cliFixture.runPiped(['run', 'Look', '-f', 'cut.png', '-m', 'deepseek-flash'])).toMatchObject(
      {
        exitCode: 2,
        stderr: expect.stringMatching(/cannot use .*cut\.png: /),
      },
    );
    expect((await cliFixture.runPiped(['run', 'Look', '-f', imagePath])).stderr).toMatch(
      /run\.png: .*does not accept images/,
    );
    expect(cliFixture.model.requests).toEqual([]);
    expect(await cliFixture.runPiped(['run', 'Look', '-f', imagePath, '-m', 'deepseek-flash'])).toMatchObject(
      {
        exitCode: 0,
      },
    );
    expect(getLastRequest(cliFixture)).toContain('"type":"image');
  });

  it('stops a turn at --max-steps, reports that in `wait` too, and allows exactly that many steps', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    cliFixture.model.fallback = () => [`Step ${cliFixture.model.requests.length}.`, createBashStep('true')];
    const result = await cliFixture.runPiped(['run', 'Go', '--max-steps', '2']);
    expect(result).toMatchObject({
      exitCode: 3,
      stdout: 'Step 2.\n',
      stderr: expect.stringMatching(/^Step 1\.\n.*limit of model requests/s),
    });
    expect(cliFixture.model.requests).toHaveLength(2);
    const [, id] = /session (\S+)/.exec(result.stderr);
    expect(await cliFixture.runPiped(['wait', id])).toMatchObject({ exitCode: 3, stdout: 'Step 2.\n' });
    expect(parseResultLine(await cliFixture.runPiped(['wait', id, '--json']))).toMatchObject({
      type: 'result',
      sessionId: id,
      cause: 'max_turn_requests',
      text: 'Step 1.\n\nStep 2.',
      answer: 'Step 2.',
    });
    const exact = await cliFixture.runPiped([
      'run',
      '--max-steps',
      '2',
      cliFixture.model.script([createBashStep('true')], ['Done.']),
    ]);
    expect(exact).toMatchObject({ exitCode: 0, stdout: 'Done.\n' });
  });

  it.skipIf(isRc8)(
    "isolates a session's settings from other sessions on its dsh, and restores them on the next dsh",
    async () => {
      const cliFixture = await createCliFixture({ dsh });
      cliFixture.useDaemon();
      const pause = createGate();
      const first = cliFixture.model.script(
        [pause.wait, createEscalatedBashStep('touch ../mine')],
        [createBashStep('true')],
      );
      const flags = ['--system-prompt', 'PELICAN', '--allow', 'bash(touch *)', '--max-steps', '2'];
      const id = (await cliFixture.runPiped(['run', '--detach', first, ...flags])).stdout.trim();
      await expect.poll(() => cliFixture.model.requests).toHaveLength(1);
      const other = cliFixture.model.script(
        [createEscalatedBashStep('touch ../other')],
        [createBashStep('true')],
        ['Done.'],
      );
      expect(await cliFixture.runPiped(['run', other])).toMatchObject({ exitCode: 4, stdout: 'Done.\n' });
      expect(getLastRequest(cliFixture)).not.toContain('PELICAN');
      pause.open();
      expect(await cliFixture.runPiped(['wait', id])).toMatchObject({ exitCode: 3 });
      expect(existsSync(join(cliFixture.home, 'mine'))).toBe(true);
      expect(existsSync(join(cliFixture.home, 'other'))).toBe(false);

      writeFileSync(join(cliFixture.project, 'mcp.json'), '{"mcpServers":{"late":{"command":"true"}}}');
      expect(await cliFixture.runPiped(['run', '-r', id, 'x', '--mcp-config', 'mcp.json'])).toMatchObject({
        exitCode: 2,
        stderr: expect.stringContaining('live with other MCP servers'),
      });
      const { sessions } = await getDaemonStatus(cliFixture.env);
      const { pid } = sessions.find(({ sessionId }) => sessionId === id);
      const killed = cliFixture.model.script([() => process.kill(pid, 'SIGKILL'), createGate().wait]);
      expect(parseResultLine(await cliFixture.runPiped(['run', '-r', id, '--json', killed]))).toMatchObject({
        cause: 'failed',
        exitCode: 1,
      });
      const unlimited = cliFixture.model.script(
        [createBashStep('true')],
        [createBashStep('true')],
        ['Moved.'],
      );
      expect(await cliFixture.runPiped(['run', '-r', id, unlimited])).toMatchObject({
        exitCode: 0,
        stdout: 'Moved.\n',
      });
      expect(getLastRequest(cliFixture)).toContain('PELICAN');
    },
  );

  it('runs the recipes of docs/guides/scripts.md verbatim', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const [, section] = /^## Recipes\n(.*?)^## /ms.exec(
      readFileSync(resolveTestPath('../../../docs/guides/scripts.md'), 'utf8'),
    );
    const [commit, review, extract] = section.matchAll(/^```sh\n(.*?)^```/gms).map(([, script]) => script);
    const runShell = async (script, ...replies) => {
      cliFixture.model.fallback = () => replies.shift();
      const command = `hnx-tap() { ${cliCommand.map((word) => `'${word}'`).join(' ')} "$@"; }\n${script}`;
      return execa('bash', ['-c', command], {
        cwd: cliFixture.project,
        env: cliFixture.env,
        extendEnv: false,
        input: '',
        reject: false,
      });
    };
    await runShell(`git init -q && git config user.name A && git config user.email a@example.com
      git commit -q --allow-empty -m Start && git update-ref refs/remotes/origin/main HEAD
      echo pelican > bird.txt && git add bird.txt`);

    await runShell(commit, ['First I look.', createBashStep('true')], ['Add a bird']);
    expect(getLastRequest(cliFixture)).toContain('+pelican');
    expect((await runShell('git log -1 --format=%B')).stdout.trim()).toBe('Add a bird');

    expect(await runShell(review, ['{"problems":[]}'])).toMatchObject({ exitCode: 0 });
    expect(getLastRequest(cliFixture)).toContain('+pelican');
    expect(await runShell(review, ['{"problems":["bird.txt:1 has no beak"]}'])).toMatchObject({
      exitCode: 1,
      stdout: expect.stringContaining('has no beak'),
    });
    expect((await runShell(review, { status: 401 })).exitCode).toBe(1);

    mkdirSync(join(cliFixture.project, 'mail'));
    writeFileSync(join(cliFixture.project, 'mail/invoice.txt'), 'Pay 12.50 by 3 May 2027');
    await runShell(extract, ['```json\n{"total":12.5,"due":"2027-05-03"}\n```']);
    expect(getLastRequest(cliFixture)).toContain('Pay 12.50');
    expect(JSON.parse(readFileSync(join(cliFixture.project, 'invoice.json'), 'utf8'))).toEqual({
      total: 12.5,
      due: '2027-05-03',
    });
  });
});
