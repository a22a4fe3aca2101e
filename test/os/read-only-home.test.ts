import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { describe, expect, it } from 'vitest';
import { createDaemonEnvironment } from '../daemon/support.js';
import { cliCommand } from '../support/environment.js';

// Permission bits do not restrict root, so the directory is mounted read-only.
const canMount = !(await execa('bwrap', ['--dev-bind', '/', '/', 'true'], { reject: false })).failed;

describe.skipIf(!canMount)('a read-only ~/.hnx', () => {
  it.each(['empty', 'used'])('is reported as the cause if it is %s', async (state) => {
    const testEnv = await createDaemonEnvironment();
    const directory = join(testEnv.home, '.hnx');
    if (state === 'used') await testEnv.runCli('run', '--no-daemon', 'hello');
    else mkdirSync(directory, { recursive: true });
    for (const args of [['run', 'hello'], ['run', '--detach', 'hello'], ['daemon', 'run'], ['doctor']]) {
      const mounts = ['--dev-bind', '/', '/', '--ro-bind', directory, directory];
      const options = { cwd: testEnv.project, env: testEnv.env, extendEnv: false, input: '', reject: false };
      const { exitCode, all } = await execa('bwrap', [...mounts, ...cliCommand, ...args], {
        ...options,
        all: true,
      });
      expect(all).toMatch(/cannot write in .*\.hnx.*: the file system is read-only\..*HNX_HOME/s);
      expect(all).not.toContain('npm install');
      expect(exitCode).toBe(1);
    }
  });
});
