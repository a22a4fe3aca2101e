import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import storedAssignments from '../../fixtures/claw/assignments-by-0.2.1.json' with { type: 'json' };
import storedCloseouts from '../../fixtures/claw/closeouts-v1.json' with { type: 'json' };
import { readJson, writeJson } from '../../fixtures/claw/store.js';
import { createHome } from '../../fixtures/home.js';
import { openDispatchStore } from '../../src/claw/closeout/dispatch-store.js';
import { openAssignmentStore } from '../../src/claw/delegation/assignment-store.js';

/** Writes `files` to a temporary HNX_HOME, and returns its path. */
function installFiles(files) {
  const home = createHome();
  const hnxHome = join(home.home, '.hnx');
  vi.stubEnv('HNX_HOME', hnxHome);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    home.remove();
  });
  for (const [path, content] of Object.entries(files)) writeJson(join(hnxHome, path), content);
  return hnxHome;
}

it('reads the assignments that 0.2.1 stored, in each status', () => {
  installFiles(storedAssignments.files);
  const assignments = openAssignmentStore(storedAssignments.sessionId).loadAll();
  expect(assignments).toMatchObject([
    {
      request: { role: 'researcher', brief: 'Completed', output: 'auto' },
      progress: { status: 'completed', result: 'Nobody', workerId: 'worker-1' },
    },
    { progress: { status: 'failed', error: 'No such file', workerId: 'worker-2' } },
    { progress: { status: 'unknown', error: 'connection lost' } },
    {
      report: {
        path: expect.stringMatching(/\.md$/),
        planPath: expect.stringMatching(/plan\.json$/),
        isRegistered: true,
      },
    },
    { report: { isRegistered: false } },
    { progress: { status: 'running', workerId: 'worker-5' } },
    { progress: { status: 'pending' } },
    { progress: { status: 'failed', error: expect.stringContaining('DELEGATE_CANCELLED') } },
  ]);
  // A repeated `delegate.complete` is compared with the decoded value by strict equality.
  expect(assignments[0].progress).toStrictEqual({
    status: 'completed',
    result: 'Nobody',
    workerId: 'worker-1',
  });
  expect(assignments[1].progress).toStrictEqual({
    status: 'failed',
    error: 'No such file',
    workerId: 'worker-2',
  });
});

it('reads pending closeouts of format version 1', () => {
  installFiles(storedCloseouts.files);
  expect(openDispatchStore(storedCloseouts.sessionId).loadAll()).toMatchObject([
    {
      attemptCount: 1,
      dispatch: {
        prompt: 'Write up Alpha.',
        sourcePlanTitle: 'Alpha',
        model: null,
        reasoningEffort: 'medium',
      },
    },
    { attemptCount: 0, dispatch: { sourcePlanTitle: 'Beta', model: 'deepseek-flash' } },
  ]);
});

describe.each([
  {
    kind: 'delegation',
    openStore: openAssignmentStore,
    ...storedAssignments,
    invalidFields: { progress: {} },
  },
  { kind: 'closeout', openStore: openDispatchStore, ...storedCloseouts, invalidFields: { version: 2 } },
])('the $kind store', ({ openStore, sessionId, files, invalidFields }) => {
  it('writes the same paths and contents that it read', () => {
    const hnxHome = installFiles(files);
    const store = openStore(sessionId);
    const records = store.loadAll();
    rmSync(hnxHome, { recursive: true });
    for (const record of records) store.save(record);
    const paths = readdirSync(hnxHome, { recursive: true, encoding: 'utf8' }).filter((path) =>
      path.endsWith('.json'),
    );
    const entries = paths.map((path) => [path.replaceAll('\\', '/'), readJson(join(hnxHome, path))]);
    expect(Object.fromEntries(entries)).toEqual(files);
  });

  it('skips an invalid record with a warning', () => {
    const errorSpy = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => errorSpy.mockRestore());
    const [[path, record], ...validEntries] = Object.entries(files);
    installFiles({ ...files, [path]: { ...record, ...invalidFields } });
    expect(openStore(sessionId).loadAll()).toHaveLength(validEntries.length);
    expect(errorSpy.mock.calls).toEqual([[expect.stringContaining(`${record.id}.json`)]]);
  });
});
