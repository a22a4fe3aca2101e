import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { describe, expect, it } from 'vitest';
import { formatCommandLine } from '../../../fixtures/home.js';
import { completeWords } from '../../../src/cli/completion/candidates.js';
import { createProgram } from '../../../src/cli/program.js';
import { createLogStore, createUserMessage, encodeFrame } from '../../session-log/log-store.js';
import { cliCommand } from '../../support/cli-command.js';

describe('completeWords', () => {
  it.each([
    ['se', ['sessions']],
    ['help ren', ['rename']],
    ['__', []],
    ['daemon st', ['start', 'stop', 'status']],
    ['daemon start ', []],
    ['completion ', ['bash', 'zsh', 'fish']],
    ['run --mod', ['--mode', '--model']],
    ['run --mode r', ['read-only']],
    ['run --mode=p', ['plan']],
    ['run --system-prompt --', []],
    ['--con', ['--continue']],
    ['-c --mode p', ['plan']],
    ['rename abc ', []],
  ])('completes %j', async (line, expected) => {
    const { candidates } = await completeWords(createProgram(), line.split(' '));
    expect(candidates.map(({ value }) => value)).toEqual(expected);
  });

  it.each([
    ['run -cf ', 'files'],
    ['run --schema=a', 'files'],
    ['sessions --cwd ', 'directories'],
  ])('lets the shell complete %j', async (line, kind) => {
    expect(await completeWords(createProgram(), line.split(' '))).toEqual({ kind, candidates: [] });
  });
});

it.skipIf(process.platform === 'win32')(
  'completes session ids in bash, and evaluates no title or id',
  async () => {
    const { createLog, env, home, project } = createLogStore();
    const title = '$(touch marker) `touch marker`; touch marker';
    for (const sessionId of ['abc-1', 'abd-2', 'ab$(touch marker)']) {
      const log = createLog({ sessionId });
      log.write(encodeFrame(log.header), encodeFrame(createUserMessage(0, title)));
    }
    writeFileSync(join(home, 'hnx-tap'), `#!/bin/sh\nexec ${formatCommandLine(cliCommand)} "$@"\n`, {
      mode: 0o755,
    });
    async function completeInBash(completionType, words) {
      const script = `eval "$(hnx-tap completion bash)"
      COMP_WORDS=(hnx-tap "$@") COMP_CWORD=$# COMP_TYPE=${completionType}
      _hnx_tap
      printf '%s\\n' "\${COMPREPLY[@]}"`;
      const options = { cwd: project, env: { ...env, PATH: `${home}:${env.PATH}` }, extendEnv: false };
      return (await execa('bash', ['-c', script, 'bash', ...words], options)).stdout.split('\n').sort();
    }

    expect(await completeInBash(9, ['chat', '--resume', '=', 'ab'])).toEqual(['abc-1', 'abd-2']);
    expect(await completeInBash(9, ['delete', 'abc-1', ''])).toEqual(['abd-2']);
    expect(await completeInBash(63, ['show', ''])).toEqual([`abc-1  (${title})`, `abd-2  (${title})`]);
    expect(existsSync(join(project, 'marker'))).toBe(false);
  },
);
