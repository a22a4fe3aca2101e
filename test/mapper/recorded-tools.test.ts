import { describe, expect, it } from 'vitest';
import { loadRecording } from '../../fixtures/recordings.js';
import { readStoredHistory } from '../../src/dsh/session/history.js';
import { mapHistory, SessionMapper } from '../../src/mapper/index.js';
import { readSessionLog } from '../../src/session-log/index.js';
import { getBusRows, toTapRecords } from '../support/replay.js';

const getResults = (events) => events.flatMap((event) => (event.type === 'tool_result' ? event.call : []));

function replayBus(version, scenario) {
  const recording = loadRecording(version, scenario);
  const events = [];
  const mapper = new SessionMapper({ cwd: '/project', idPrefix: 'm', emit: (event) => events.push(event) });
  mapper.onUnreadable = ({ type }) => expect.unreachable(type);
  for (const record of toTapRecords(getBusRows(recording, recording.sessionIds[0]))) mapper.tap(record);
  return getResults(events);
}

async function replayLog(version, scenario) {
  const { dshHome, sessionIds } = loadRecording(version, scenario);
  const session = { id: sessionIds[0], cwd: '/project' };
  return getResults(await readStoredHistory({ DSH_HOME: dshHome }, session, expect.unreachable));
}

describe.each(['0.2', '0.4'])('the calls of a run_code program on dsh %s', (version) => {
  it.each([
    ['bus', replayBus],
    ['log', replayLog],
  ])('are tool calls of their own in the %s', async (_source, replay) => {
    const calls = await replay(version, 'run-code');
    expect(calls).toMatchObject([
      { name: 'read', status: 'completed', output: expect.stringContaining('gamma') },
      { name: 'edit', status: 'completed', input: { file_path: 'notes.txt', new_string: 'BETA' } },
      { name: 'bash', status: 'failed', exitCode: 3, output: expect.stringContaining('oops') },
      { name: 'read', status: 'failed' },
      { name: 'run_code', status: 'completed', output: expect.stringContaining('finished') },
    ]);
    expect(new Set(calls.map(({ id }) => id)).size).toBe(5);
  });
});

describe('a recorded apply_patch', () => {
  it('has a diff of each file in a stored history', async () => {
    const [call] = await replayLog('0.4', 'apply-patch');
    expect(call).toMatchObject({ name: 'apply_patch', status: 'completed' });
    expect(call.diffs).toMatchObject([
      { path: '/project/new.txt', operation: 'add', newText: 'fresh\n' },
      { path: '/project/notes.txt', operation: 'update', newText: expect.stringContaining('BETA') },
    ]);
  });
});

describe('the history of a session that began on dsh 0.2 and continued on 0.4', () => {
  it('has the path that each call wrote', async () => {
    const { dshHome, sessionIds } = loadRecording('0.4', 'directory-change');
    const { events } = await readSessionLog({ dshHome, sessionId: sessionIds[0] });
    // The view of `write` repeats the relative path of its arguments.
    const rows = events.map((event) =>
      event.type === 'tool/call' && event.data.name === 'write'
        ? [event, { card: 'diff', locations: [{ path: JSON.parse(event.data.arguments).file_path }] }]
        : [event],
    );
    const history = mapHistory(rows, { cwd: '/project', idPrefix: 'h', onUnreadable: expect.unreachable });
    const paths = getResults(history).flatMap(({ locations = [] }) => locations.map(({ path }) => path));
    expect(paths).toEqual([
      '/project/sub/a.txt',
      '/project/sub/b.txt',
      '/project/c.txt',
      '/project/worktree/d.txt',
    ]);
    expect(paths).toEqual(events.flatMap(({ data }) => data?.meta?.path ?? []));
  });
});
