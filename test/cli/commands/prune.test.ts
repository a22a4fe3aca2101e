import { existsSync, globSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { openPrivateDirectory } from '../../../src/os/run-dir.js';
import { pruneSnapshots } from '../../../src/snapshots/maintenance/prune.js';
import { createSession, readDirectoryState, readStoredObjects, setFile } from '../../snapshots/workspace.js';
import { createCliFixture } from '../../support/cli-fixture.js';

/** Creates a session whose forced undo has replaced the only copy of "user-work". */
async function createFixtureWithSnapshots() {
  const cliFixture = await createCliFixture();
  const { project, env } = cliFixture;
  setFile(join(project, 'unchanged'), 'unchanged-content');
  const session = createSession({ id: 'a', cwd: project, env });
  await session.runCommandTurn('echo agent > a');
  setFile(join(project, 'a'), 'user-work');
  await session.undo({ force: true });
  const runPrune = async (...args) => {
    const { exitCode, stdout } = await cliFixture.runPiped(['prune', '--json', ...args]);
    return { exitCode, ...JSON.parse(stdout) };
  };
  return { ...cliFixture, session, runPrune, hnxHome: join(cliFixture.home, '.hnx') };
}

describe.skipIf(process.platform === 'win32')('hnx-tap prune', () => {
  it('removes caches and unused builds, and keeps every other file and link', async () => {
    const { home, project, runPiped } = await createCliFixture();
    const hnxHome = join(home, '.hnx');
    for (const directory of ['run', 'tap/builds']) openPrivateDirectory(join(hnxHome, directory));
    const keptPaths = [
      'config.yaml',
      'rules/a.json',
      'settings/a.json',
      'mcp-approvals/a.json',
      'chat/history.jsonl',
      'tasks/a.json',
      'other-program/data',
      'run/other.pid',
      'tap/other.json',
      'tap/builds/other',
    ];
    const removedPaths = ['tap/titles.json', 'tap/search/index', 'tap/builds/0123456789abcdef/cli.js'];
    for (const path of [...keptPaths, ...removedPaths]) setFile(join(hnxHome, path), '0123456789');
    setFile(join(project, 'target'), 'linked');
    symlinkSync(project, join(hnxHome, 'tap/compile-cache'));

    const initialState = readDirectoryState(home);
    expect((await runPiped(['prune', '--dry-run'])).stdout).toMatch(/^Total +130 B$/m);
    expect(readDirectoryState(home)).toEqual(initialState);

    expect(await runPiped(['prune'])).toMatchObject({
      exitCode: 0,
      stdout: expect.stringMatching(/^Total +130 B +30 B$/m),
    });
    const existingPaths = [...keptPaths, ...removedPaths, 'tap/compile-cache/target'].filter((path) =>
      existsSync(join(hnxHome, path)),
    );
    expect(existingPaths).toEqual([...keptPaths, 'tap/compile-cache/target']);
  });

  it('creates nothing and needs no confirmation in an unused home', async () => {
    const { home, runPiped } = await createCliFixture();
    expect(await runPiped(['prune', '--snapshots'])).toMatchObject({ exitCode: 0, stderr: '' });
    expect(existsSync(join(home, '.hnx'))).toBe(false);
  });

  it('frees the copy of unchanged files, after which redo and undo still work', async () => {
    const fixture = await createFixtureWithSnapshots();
    expect(readStoredObjects(fixture)).toContain('unchanged-content');
    expect(await fixture.runPrune()).toMatchObject({ exitCode: 0, turnCount: 0, replacedVersionCount: 0 });
    expect(readStoredObjects(fixture)).not.toContain('unchanged-content');
    await fixture.session.redo();
    await fixture.session.runCommandTurn('rm unchanged');
    await fixture.session.undo();
    expect(readDirectoryState(fixture.project)).toEqual({
      a: expect.stringContaining('user-work'),
      unchanged: expect.stringContaining('unchanged-content'),
    });
  });

  it('deletes replaced work only with --snapshots and a confirmation', async () => {
    const fixture = await createFixtureWithSnapshots();
    expect(await fixture.runPiped(['prune', '--snapshots'], { input: 'y\n' })).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining('1 turn, and 1 file version'),
    });
    expect(await fixture.runPrune('--yes')).toMatchObject({ turnCount: 0 });
    expect(await fixture.runPrune('--snapshots', '--yes', '--dry-run')).toMatchObject({ turnCount: 1 });
    expect(await fixture.runPrune('--snapshots', '--yes', '--older-than', '1')).toMatchObject({
      turnCount: 0,
    });
    const answerPrompt = async (keys) => {
      const terminal = fixture.terminal(['prune', '--snapshots']);
      await terminal.waitForText('[y/N]');
      terminal.type(keys);
      return terminal.exited;
    };
    for (const keys of ['\r', '\x03', '\x04']) expect(await answerPrompt(keys)).toBe(130);
    expect(readStoredObjects(fixture)).toContain('user-work');
    expect(await answerPrompt('y\r')).toBe(0);
    expect(globSync(join(fixture.hnxHome, 'snapshots/v2/*'))).toEqual([]);
  });

  it('keeps the history of a workspace that the confirmation did not include', async () => {
    const fixture = await createFixtureWithSnapshots();
    await pruneSnapshots(fixture.env, {
      liveSessions: [],
      cutoff: Infinity,
      confirmedWorkspaces: ['/other'],
    });
    expect(readStoredObjects(fixture)).toContain('user-work');
  });

  it('keeps all snapshots while a session runs outside the daemon', async () => {
    const fixture = await createFixtureWithSnapshots();
    await fixture.openSession();
    expect(await fixture.runPrune('--snapshots', '--yes')).toMatchObject({
      skipped: [expect.stringContaining('outside the daemon')],
    });
    expect(readStoredObjects(fixture)).toContain('user-work');
  });

  it('keeps the snapshots of a workspace that has a session in the daemon', async () => {
    const fixture = await createFixtureWithSnapshots();
    fixture.useDaemon();
    await fixture.runPiped(['run', '--detach', 'count 100000 20']);
    expect(await fixture.runPrune('--snapshots', '--yes')).toMatchObject({
      skipped: [expect.stringContaining('a session is live there')],
      freedBytes: { builds: 0, snapshots: 0 },
    });
    expect(readStoredObjects(fixture)).toContain('user-work');
  });

  it('keeps the store of a missing workspace, and a store with a damaged history', async () => {
    const fixture = await createFixtureWithSnapshots();
    renameSync(fixture.project, `${fixture.project}-moved`);
    await pruneSnapshots(fixture.env, { liveSessions: [] });
    expect(readStoredObjects(fixture)).toContain('unchanged-content');
    renameSync(`${fixture.project}-moved`, fixture.project);
    writeFileSync(globSync(join(fixture.hnxHome, 'snapshots/v2/*/sessions/*.json'))[0], '{');
    expect(await fixture.runPrune()).toMatchObject({
      exitCode: 1,
      errors: [expect.stringContaining('is damaged')],
    });
    expect(readStoredObjects(fixture)).toContain('user-work');
  });
});
