import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { writeConfig } from '../../config/config-home.js';
import { createCliFixture } from '../../support/cli-fixture.js';

it('sets, gets and lists values, and masks secrets in the list', async () => {
  const { runPiped } = await createCliFixture();
  await runPiped(['config', 'set', '--project', 'mcpServers.a', '{command: b, env: {TOKEN: s3cret}}']);
  expect((await runPiped(['config', 'get', 'mcpServers.a.env.TOKEN'])).stdout).toBe('s3cret\n');
  expect((await runPiped(['config', 'list'])).stdout).toContain(
    '{"command":"b","env":{"TOKEN":"***"}}  # project',
  );
});

it('exits with 2 for an invalid file, which does not affect the commands that repair or inspect', async () => {
  const { runPiped, home } = await createCliFixture();
  const path = writeConfig(home, 'effort: low\nmodle: x\n');
  const stderr = `hnx-tap: ${path}:2: modle is an unknown key. Did you mean "model"?\n`;
  for (const args of [['run', 'x'], ['acp'], ['config', 'list']])
    expect(await runPiped(args)).toMatchObject({ exitCode: 2, stderr });
  expect((await runPiped(['doctor', '--json'])).stdout).toMatch(
    /"config","status":"failed".*"check":"daemon"/s,
  );
  for (const args of [['sessions'], ['daemon', 'stop'], ['config', 'unset', 'modle']])
    expect((await runPiped(args)).exitCode).toBe(0);
  expect(readFileSync(path, 'utf8')).toBe('effort: low\n');
});

it('loads the YAML library only if config.yaml exists', async () => {
  const { runPiped, home } = await createCliFixture();
  const probePath = join(home, 'probe.cjs');
  writeFileSync(
    probePath,
    `const hasYaml = (path) => require('fs').readFileSync(path, 'utf8').includes('yaml.' + 'document');
    if (process.argv[2] === 'run')
      process.on('exit', () => console.error('yaml:', Object.keys(require.cache).some(hasYaml)));`,
  );
  const env = { NODE_OPTIONS: `--require ${JSON.stringify(probePath)}` };
  expect((await runPiped(['run', 'x'], { env })).stderr).toContain('yaml: false');
  writeConfig(home, 'claw: false');
  expect((await runPiped(['run', 'x'], { env })).stderr).toContain('yaml: true');
});

it('approves .mcp.json without a terminal only by its hash, and never by --approve-all', async () => {
  const { runPiped, project } = await createCliFixture();
  writeFileSync(join(project, '.mcp.json'), '{"mcpServers":{"a":{"command":"absent\u202e"}}}');
  expect((await runPiped(['run', 'x', '--approve-all'])).stderr).toContain('hnx-tap mcp approve');
  const review = await runPiped(['mcp', 'approve']);
  expect(review).toMatchObject({ exitCode: 4, stderr: expect.stringContaining('"absent<U+202E>"') });
  expect((await runPiped(['mcp', 'approve', '--sha256', '0'])).exitCode).toBe(2);
  const [sha256] = /\b[\da-f]{64}\b/.exec(review.stderr);
  expect((await runPiped(['mcp', 'approve', '--sha256', sha256])).exitCode).toBe(0);
  expect((await runPiped(['run', 'x'])).stderr).toContain('is not on PATH');
});

it('asks about .mcp.json in the chat, even with --approve-all', async () => {
  const cliFixture = await createCliFixture();
  writeFileSync(join(cliFixture.project, '.mcp.json'), '{"mcpServers":{"a":{"command":"absent"}}}');
  const terminal = cliFixture.terminal(['chat', '--approve-all']);
  await terminal.waitForText('[y/N/never]');
  expect(terminal.text()).toContain('{"mcpServers":{"a":{"command":"absent"}}}');
  terminal.type('y\r');
  await terminal.waitForText('"absent" is not on PATH');
});
