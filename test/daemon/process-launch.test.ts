import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { createHome, formatCommandLine } from '../../fixtures/home.js';
import { resolveProcessLaunch } from '../../src/daemon/process-launch.js';

it('selects the empty directory only while it has no .env', () => {
  const { home, project, env, remove } = createHome();
  onTestFinished(remove);
  const script = join(home, 'lib', 'bin.js');
  mkdirSync(join(home, 'lib'));
  writeFileSync(script, '');
  writeFileSync(join(home, 'package.json'), '{"name":"@deepseek-ai/dsh","version":"0.2.1"}');
  const command = formatCommandLine([process.execPath, script, '--profile', 'acp']);
  const launch = { cwd: project, env: { ...env, PATH: '', HN_ACP_COMMAND_DEEPSEEK: command } };
  const emptyDirectory = join(home, '.hnx', 'tap', 'empty');
  expect(resolveProcessLaunch(launch).cwd).toBe(emptyDirectory);
  writeFileSync(join(emptyDirectory, '.env'), 'A=1');
  expect(resolveProcessLaunch(launch).cwd).toBe(project);
});
