import { describe, expect, it } from 'vitest';
import { loadRecording, RECORDED_VERSIONS } from '../../fixtures/recordings.js';
import { SessionMapper } from '../../src/mapper/index.js';
import { Subagent } from '../../src/mapper/subagent.js';

/** Maps the bus rows of a session and its subagents. Returns one entry per combination of subagent, call and title. */
function replaySubagents(bus) {
  const origins = new Map();
  function emit(event) {
    if (event.type !== 'subagent') return;
    const { sessionId, callId, title } = event;
    const origin = origins.getOrInsert(`${sessionId} ${callId} ${title}`, {
      sessionId,
      callId,
      title,
      text: '',
    });
    if (event.event.type === 'text') origin.text += event.event.text;
    emit(event.event);
  }
  const mapper = new SessionMapper({ cwd: '/project', idPrefix: 'm', emit });
  const sessions = new Map([[bus[0].sessionId, { mapper, emit, tap: (record) => mapper.tap(record) }]]);
  for (const { sessionId, header, event } of bus) {
    const parent = sessions.get(header?.parentSession);
    if (parent) sessions.set(sessionId, new Subagent(header, parent.mapper, parent.emit));
    if (event) sessions.get(sessionId).tap(['event', 0, event]);
  }
  return [...origins.values()];
}

const findRows = (bus, type) => bus.flatMap(({ event }) => (event?.type === type ? event.data : []));

/** By child id: the call whose result names the child. */
function getExpectedCallIds(bus) {
  const results = bus.filter(({ event }) => event?.type === 'tool/result');
  const entries = bus.flatMap(({ sessionId, event }) => {
    if (event?.type !== 'subagent/catalog') return [];
    const { childId, name = childId } = event.data;
    const result = results.find(
      (row) => row.sessionId === sessionId && row.event.data.message.content[0].text.endsWith(name),
    );
    return [[childId, result.event.data.message.source.callId]];
  });
  return Object.fromEntries(entries);
}

const getCallIds = (origins) =>
  Object.fromEntries(origins.map(({ sessionId, callId }) => [sessionId, callId]));

describe.each([
  ['0.2', ['Inner', 'Outer', 'Review', 'Review']],
  ['0.4', ['Inner (agent-1)', 'Outer (outer)', 'Review (agent-1)', 'Review (agent-2)']],
])('parallel, identical and nested subagents of dsh %s', (version, expectedTitles) => {
  const { bus } = loadRecording(version, 'parallel-subagents');

  it('each appear under their own call, with their title', () => {
    const origins = replaySubagents(bus);
    expect(origins.map(({ title }) => title).sort()).toEqual(expectedTitles);
    expect(getCallIds(origins)).toEqual(getExpectedCallIds(bus));
    expect(new Set(origins.map(({ callId }) => callId)).size).toBe(4);
  });

  it('lose no event if the results of the calls arrive after the subagents have ended', () => {
    const firstResultIndex = bus.findIndex(({ event }) => event?.type === 'tool/result');
    const isDelayed = ({ sessionId, event }, index) =>
      sessionId === bus[0].sessionId && index >= firstResultIndex && event?.type !== 'subagent/catalog';
    let seq = 0;
    const reorderedBus = [
      ...bus.filter((row, index) => !isDelayed(row, index)),
      ...bus.filter(isDelayed),
    ].map((row) =>
      row.event && row.sessionId === bus[0].sessionId ? { ...row, event: { ...row.event, seq: seq++ } } : row,
    );
    const origins = replaySubagents(reorderedBus);
    expect(getCallIds(origins)).toEqual(getExpectedCallIds(bus));
    expect(origins.filter(({ text }) => text === 'Reviewed.')).toHaveLength(2);
  });

  it('have no call if the calls are identical and their results name no subagent', () => {
    const anonymousBus = JSON.parse(JSON.stringify(bus).replaceAll(/started subagent [\w/-]+/g, 'started'));
    const reviewers = replaySubagents(anonymousBus).filter(({ title }) => title.startsWith('Review'));
    expect(reviewers.map(({ text }) => text)).toEqual(['Reviewed.', 'Reviewed.']);
    // Both calls are running when the first subagent starts.
    expect(reviewers[0].callId).toBeUndefined();
  });
});

describe.each(RECORDED_VERSIONS)('a single subagent of dsh %s', (version) => {
  const { bus } = loadRecording(version, 'subagent');
  const [{ callId }] = findRows(bus, 'tool/call');

  it('appears under its call', () => {
    expect(replaySubagents(bus)).toMatchObject([
      { callId, title: expect.stringMatching(/^Ask a child/), text: 'Child speaks.' },
    ]);
  });

  it('is not attached to an unrelated call that was running when it started', () => {
    const modifiedBus = structuredClone(bus);
    Object.assign(findRows(modifiedBus, 'tool/call')[0], {
      name: 'bash',
      arguments: '{"command":"sleep 9"}',
    });
    expect(replaySubagents(modifiedBus)).toMatchObject([{ callId: undefined, text: 'Child speaks.' }]);
  });
});
