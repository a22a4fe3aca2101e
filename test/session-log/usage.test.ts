import { describe, expect, it } from 'vitest';
import { loadRecording, RECORDED_VERSIONS } from '../../fixtures/recordings.js';
import { readUsage } from '../../src/session-log/usage.js';
import { createEvent, createLogStore, encodeFrame } from './log-store.js';

const createResponse = (seq, outputTokens, model = 'flash', step = seq) =>
  createEvent(seq, 'assistant/message', {
    turn: 1,
    step,
    message: { content: [], source: { model } },
    usage: { inputTokens: 10, outputTokens, cacheReadTokens: 30 },
    stream: [],
  });

function createUsageFixture() {
  const { dshHome, createLog } = createLogStore();
  return {
    dshHome,
    writeLog(sessionId, events, fields = {}) {
      const log = createLog({ sessionId, ...fields });
      log.write(encodeFrame(log.header), encodeFrame(...events));
    },
    readOutputTokens: async (by, options = {}) =>
      (await readUsage({ dshHome, by, ...options })).map(({ key, totals }) => [key, totals.outputTokens]),
  };
}

describe('readUsage', () => {
  it.each(RECORDED_VERSIONS)('counts a subagent of dsh %s once, in its parent', async (version) => {
    const { dshHome, sessionIds, bus } = loadRecording(version, 'subagent');
    const usages = bus.flatMap(({ event }) => (event?.type === 'assistant/message' ? event.data.usage : []));
    const outputTokens = usages.reduce((sum, usage) => sum + usage.outputTokens, 0);
    expect(await readUsage({ dshHome, by: 'session' })).toMatchObject([
      { key: sessionIds[0], totals: { requests: usages.length, outputTokens } },
    ]);
  });

  it('attributes nested subagents, and those of a deleted session, to the top-level session', async () => {
    const { writeLog, readOutputTokens } = createUsageFixture();
    writeLog('root', [createResponse(0, 1)]);
    writeLog('child', [createResponse(0, 2)], { origin: 'subagent', parentSession: 'root', cwd: '/other' });
    writeLog('grandchild', [createResponse(0, 4)], { origin: 'subagent', parentSession: 'child' });
    writeLog('orphan', [createResponse(0, 8)], {
      origin: 'subagent',
      parentSession: 'deleted',
      cwd: '/other',
    });
    expect(await readOutputTokens('session')).toEqual([
      ['root', 7],
      ['deleted', 8],
    ]);
    expect(await readOutputTokens('session', { cwd: '/project' })).toEqual([['root', 7]]);
  });

  it('omits the requests that a fork has copied, but not those before a resume', async () => {
    const { writeLog, readOutputTokens } = createUsageFixture();
    const createMarker = (seq, data) => createEvent(seq, 'session/end-seed', data);
    const sourceEvents = [createResponse(0, 8)];
    const forkEvents = [...sourceEvents, createMarker(1, { inherited: true }), createResponse(2, 4)];
    writeLog('source', [...sourceEvents, createMarker(1, {}), createResponse(2, 16)]);
    writeLog('fork', forkEvents, { parentSession: 'source' });
    writeLog('nested', [...forkEvents, createMarker(3, { inherited: true }), createResponse(4, 2)]);
    writeLog('legacy', [...sourceEvents, createResponse(1, 1)], { seedLength: 1 });
    expect(await readOutputTokens('session')).toEqual([
      ['source', 24],
      ['fork', 4],
      ['nested', 2],
      ['legacy', 1],
    ]);
  });

  it('counts a retried attempt and a compaction under their models', async () => {
    const { writeLog, readOutputTokens } = createUsageFixture();
    const stream = [{ chunk: { type: 'usage', usage: { inputTokens: 1, outputTokens: 4 } } }];
    writeLog('s', [
      createEvent(0, 'request/context', { model: 'flash' }),
      createEvent(1, 'assistant/attempt', { turn: 1, step: 1, stream }),
      createEvent(2, 'llm/retry-started', { turn: 1, step: 1 }),
      createResponse(3, 2, 'flash', 1),
      createEvent(4, 'compaction/summary', { model: 'pro', usage: { inputTokens: 1, outputTokens: 1 } }),
    ]);
    expect(await readOutputTokens('model')).toEqual([
      ['flash', 6],
      ['pro', 1],
    ]);
  });

  it('splits a session at local midnight, and computes the cache hit rate', async () => {
    const { dshHome, writeLog, readOutputTokens } = createUsageFixture();
    const midnight = Date.parse('2026-03-02T00:00');
    writeLog('s', [
      { ...createResponse(0, 1), time: midnight - 1 },
      { ...createResponse(1, 2), time: midnight },
    ]);
    expect(await readOutputTokens('day')).toEqual([
      ['2026-03-01', 1],
      ['2026-03-02', 2],
    ]);
    expect(await readUsage({ dshHome, by: 'day', since: midnight })).toMatchObject([
      { key: '2026-03-02', totals: { inputTokens: 10, cacheReadTokens: 30, cacheHitRate: 0.75 } },
    ]);
  });
});
