import { describe, expect, it } from 'vitest';
import { loadRecording, RECORDED_VERSIONS } from '../../fixtures/recordings.js';
import { AcpRenderer, mapHistory, mergeEvents, SessionMapper } from '../../src/mapper/index.js';
import { getBusRows, toTapRecords } from '../support/replay.js';

function createMapperFixture(cwd = '/project') {
  const events = [];
  const emit = (event) => {
    const merged = events.length > 0 && mergeEvents(events.at(-1), event);
    if (merged) events.pop();
    events.push(merged || event);
  };
  const mapper = new SessionMapper({ cwd, idPrefix: 'm', emit });
  let seq = 0;
  const logEvent = (type, data = {}, view = undefined) =>
    mapper.tap(['event', 0, { type, seq: seq++, time: 1, data }, view]);
  return { mapper, events, logEvent };
}

function renderEvents(events) {
  const updates = [];
  const renderer = new AcpRenderer('s', {}, (_, update) => updates.push(update));
  for (const event of events) renderer.render(event);
  return updates;
}

function summarizeEvents(version, scenario) {
  const recording = loadRecording(version, scenario);
  const { mapper, events } = createMapperFixture();
  for (const record of toTapRecords(getBusRows(recording, recording.sessionIds[0]))) mapper.tap(record);
  return events
    .filter(({ type }) => !['title', 'mode', 'context'].includes(type))
    .map((event) =>
      [event.type, event.text ?? event.call?.status ?? (event.type === 'turn_end' ? event.reason : '')].join(
        ' ',
      ),
    );
}

describe('the mapper', () => {
  it.each([
    'reasoning',
    'tools',
    'retry-different',
    'cancel',
    'max-tokens',
    'final-error',
    'permission-reject',
  ])('emits the same events for "%s" on every dsh version', (scenario) => {
    const [expected, ...otherSummaries] = RECORDED_VERSIONS.map((version) =>
      summarizeEvents(version, scenario).filter((line) => line !== 'usage '),
    );
    expect(expected.length).toBeGreaterThan(2);
    for (const summary of otherSummaries) expect(summary).toEqual(expected);
  });

  it('assigns a new id when the model reuses a call id, and ignores the ACP duplicates', () => {
    const { mapper, events, logEvent } = createMapperFixture();
    for (let round = 0; round < 2; round++) {
      logEvent('tool/call', { callId: 'c', name: 'bash', arguments: '{}' });
      logEvent('tool/result', { message: { source: { callId: 'c' }, content: [] } });
    }
    for (let round = 0; round < 2; round++) {
      mapper.wire({ sessionUpdate: 'tool_call', toolCallId: 'c', title: 'bash' });
      mapper.wire({ sessionUpdate: 'tool_call_update', toolCallId: 'c', status: 'completed' });
    }
    expect(events.filter(({ type }) => type === 'tool_result').map(({ call }) => call.id)).toEqual([
      'c',
      'c~2',
    ]);
  });

  it.each([
    ['/p/q', '../a/./b.txt', '/p/a/b.txt'],
    ['/p', '/etc/x', '/etc/x'],
    ['C:\\p', 'a/b.txt', 'C:\\p\\a\\b.txt'],
    ['C:\\p', 'D:\\x', 'D:\\x'],
    ['\\\\host\\share', 'a', '\\\\host\\share\\a'],
  ])('resolves a location in %s: %s', (cwd, path, expected) => {
    const { events, logEvent } = createMapperFixture(cwd);
    logEvent(
      'tool/call',
      { callId: 'c', name: 'read', arguments: '{}' },
      { card: 'generic', locations: [{ path }] },
    );
    expect(events[0].call.locations).toEqual([{ path: expected }]);
  });

  it('separates parallel calls that share an id, also after ACP has repeated a pruned result', () => {
    const { mapper, events, logEvent } = createMapperFixture();
    mapper.wire({ sessionUpdate: 'tool_call_update', toolCallId: 'c', status: 'completed' });
    for (const title of ['one', 'two'])
      logEvent('tool/call', { callId: 'c', name: 'bash', arguments: '{}' }, { card: 'terminal', title });
    for (const text of ['1', '2'])
      logEvent('tool/result', { message: { source: { callId: 'c' }, content: [{ type: 'text', text }] } });
    expect(events.slice(2)).toMatchObject([
      { call: { id: 'c', title: 'one', output: '1' } },
      { call: { id: 'c~2', title: 'two', output: '2' } },
    ]);
  });

  it('keeps arguments as text if they are nested too deeply to be serialized', () => {
    const { events, logEvent } = createMapperFixture();
    const deepJson = '['.repeat(20_000) + ']'.repeat(20_000);
    logEvent('tool/call', { callId: 'c', name: 'x', arguments: deepJson });
    expect(events[0].call.input).toBe(deepJson);
  });

  it.each([
    [
      'thought',
      'Hm',
      [
        ['agent_thought_chunk', 'Hm'],
        ['agent_thought_chunk', '\n\n[The thought above was discarded.]\n\n'],
      ],
    ],
    ['text', '\n', [['agent_message_chunk', '\n']]],
  ])('does not report the reply as discarded when only %s %j is retracted', (kind, text, expected) => {
    const { mapper, events, logEvent } = createMapperFixture();
    logEvent('step/start');
    mapper.tap([kind, 0, 0, text]);
    logEvent('assistant/attempt');
    expect(renderEvents(events).map(({ sessionUpdate, content }) => [sessionUpdate, content.text])).toEqual(
      expected,
    );
  });

  it('sends no lone surrogate, even if the commit ends in one', () => {
    expect(renderEvents([{ type: 'text', id: 'm', text: 'a\ud83d' }])[0].content.text).toBe('a\ufffd');
  });

  it('passes through ACP annotations, and the status of a call that arrives finished', () => {
    const { mapper, events } = createMapperFixture();
    const content = { type: 'text', text: 'a', annotations: { priority: 1 } };
    mapper.wire({ sessionUpdate: 'agent_message_chunk', content });
    mapper.wire({ sessionUpdate: 'tool_call', toolCallId: 'c', title: 'x', status: 'completed' });
    expect(renderEvents(events)).toMatchObject([
      { messageId: 'm1' },
      { messageId: 'm1', content: { ...content, text: '' } },
      {},
      { status: 'completed' },
    ]);
  });

  it('emits no late deltas for a block that ACP has delivered', () => {
    const { mapper, events, logEvent } = createMapperFixture();
    mapper.wire({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text: 'ab' } });
    logEvent('step/start');
    mapper.tap(['text', 0, 0, 'ab']);
    logEvent('assistant/message', { message: { content: [{ type: 'text', text: 'ab' }] } });
    expect(events).toEqual([{ type: 'text', id: 'm1', text: 'ab' }]);
  });

  it('duplicates no text when ACP has an extra block between two committed blocks', () => {
    const { mapper, events, logEvent } = createMapperFixture();
    logEvent('assistant/message', {
      message: { content: ['a', 'b'].map((text) => ({ type: 'text', text })) },
    });
    for (const text of ['a', '[image]', 'b'])
      mapper.wire({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } });
    expect(events.map(({ text }) => text)).toEqual(['a', 'b', '[image]']);
  });

  it('retains a streamed block whose commit arrives only over ACP', () => {
    const { mapper, events, logEvent } = createMapperFixture();
    mapper.setTapLeads(true);
    logEvent('step/start');
    mapper.tap(['text', 0, 0, 'ab']);
    mapper.wire({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text: 'ab' } });
    mapper.abandonTurn(2, 'dsh has exited');
    expect(events).toEqual([{ type: 'text', id: 'm1', text: 'ab' }]);
  });

  it('reports an unreadable history row, and maps the others', () => {
    const rows = [{}, { title: 'T' }].map((data, seq) => [
      { type: seq ? 'session/title' : 'tool/result', seq, time: 1, data },
    ]);
    const unreadableTypes = [];
    const events = mapHistory(rows, {
      cwd: '/',
      idPrefix: 'm',
      onUnreadable: ({ type }) => unreadableTypes.push(type),
    });
    expect(events).toEqual([{ type: 'title', title: 'T' }]);
    expect(unreadableTypes).toEqual(['tool/result']);
  });

  it('emits nothing for a row that replaces history', () => {
    const { mapper, events } = createMapperFixture();
    const data = { message: { id: 'x', content: [{ type: 'text', text: 'summary' }] } };
    mapper.tail({ type: 'assistant/message', seq: 0, time: 1, data, surfaceOp: { op: 'replace' } });
    expect(events).toEqual([]);
  });

  it('wraps tool output in a fence that is longer than any fence in it', () => {
    const call = {
      id: 'c',
      name: 'bash',
      title: 'x',
      kind: 'execute',
      status: 'completed',
      output: '````\n# no heading',
    };
    const updates = renderEvents([{ type: 'tool_result', call }]);
    expect(updates[0].content[0].content.text).toBe('`````\n````\n# no heading\n`````');
  });

  it('counts cached tokens as a part of ACP’s input', () => {
    const updates = [];
    const client = { session: { tokenUsage: {} } };
    const usage = { inputTokens: 5, cacheReadTokens: 90, cacheWriteTokens: 10, outputTokens: 2 };
    new AcpRenderer('s', client, (_, update) => updates.push(update)).render({ type: 'usage', ...usage });
    expect(updates).toMatchObject([{ usage: { inputTokens: 105, cachedReadTokens: 90, totalTokens: 107 } }]);
  });
});

describe("the turn of a user's message", () => {
  it('is settled only by a record that follows its end, and only until the next turn', () => {
    const { mapper, logEvent } = createMapperFixture();
    const getStateAfterSettled = () => {
      mapper.tap(['settled', 0]);
      return mapper.userTurn;
    };
    const endTurn = () => logEvent('turn/end', { reason: { kind: 'completed' } });
    logEvent('turn/start');
    logEvent('user/message', { content: [], source: { kind: 'goal' } });
    endTurn();
    expect(getStateAfterSettled()).toBe('unseen');
    logEvent('turn/start');
    logEvent('user/message', { content: [], source: { kind: 'user' } });
    expect(getStateAfterSettled()).toBe('open');
    endTurn();
    expect(mapper.userTurn).toBe('ended');
    expect(getStateAfterSettled()).toBe('settled');
    logEvent('turn/start');
    expect(mapper.userTurn).toBe('ended');
  });
});
