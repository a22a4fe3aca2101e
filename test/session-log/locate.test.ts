import { join, resolve } from 'node:path';
import { describe, expect, it } from 'vitest';
import { getDshHome } from '../../src/session-log/index.js';
import { getProjectDirectoryName, getSessionDirectoryName } from '../../src/session-log/locate.js';

describe("dsh's home", () => {
  const home = resolve('/home/user');

  it.each([
    [undefined, join(home, '.dsh')],
    ['  ', join(home, '.dsh')],
    ['~', home],
    ['~/data', join(home, 'data')],
    ['~data', resolve('~data')],
    ['/srv/dsh/', resolve('/srv/dsh')],
  ])('matches dsh’s resolution of DSH_HOME=%j', (DSH_HOME, expected) => {
    expect(getDshHome({ HOME: home, USERPROFILE: home, DSH_HOME })).toBe(expected);
  });
});

describe('directory names', () => {
  it.each([
    ['/tmp/proj', '--tmp-proj--'],
    ['/tmp/proj/', '--tmp-proj---'],
    ['C:\\Users\\me', '--C-Users-me--'],
    ['/', '--root--'],
    ['/a b/~项😀', '--a~0020b-~007E~9879~D83D~DE00--'],
    [`/${'x'.repeat(300)}`, `--${'x'.repeat(251)}--`],
  ])('encode the project path %s as dsh does', (cwd, name) => {
    expect(getProjectDirectoryName(cwd)).toBe(name);
  });

  it('escape path traversal in a session id', () => {
    expect(['..', '.', '../x'].map(getSessionDirectoryName)).toEqual(['~002E~002E', '~002E', '..~002Fx']);
  });
});
