import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { loadRecordings } from '../../fixtures/recordings.js';
import { KeptText, SessionMapper } from '../../src/mapper/index.js';
import { readSessionLog } from '../../src/session-log/index.js';
import { getAcpMessages, getBusRows, getCommittedTexts, toTapRecords } from '../support/replay.js';

const sessions = [];
for (const recording of loadRecordings()) {
  for (const sessionId of recording.sessionIds) {
    const acpMessages = getAcpMessages(recording, sessionId);
    const { events } = await readSessionLog({ dshHome: recording.dshHome, sessionId });
    const name = `${recording.version}/${recording.scenario}`;
    if (acpMessages.length > 0)
      sessions.push({
        name,
        bus: getBusRows(recording, sessionId),
        acpMessages,
        log: events,
        hasDeltas: recording.version === 'rc8',
      });
  }
}

const scenarioArbitrary = fc.record({
  session: fc.nat(sessions.length - 1),
  random: fc.iterator(fc.noBias(fc.nat(999)), { minLength: Infinity }),
  // The relative frequency of each source. A source with a low weight lags far behind.
  weights: fc.tuple(...Array(3).fill(fc.constantFrom(1, 5, 50))),
  tapStart: fc.oneof(fc.constant(0), fc.noBias(fc.nat(100))),
  tapEnd: fc.oneof(fc.constant(100), fc.noBias(fc.nat(100))),
  tickLength: fc.constantFrom(1, 3, 30),
  shedAbove: fc.constantFrom(Infinity, 0, 8),
  // `switching` simulates a tap that stalls and resumes: each new tail starts at the first row, and stops again.
  tailing: fc.constantFrom('never', 'always', 'switching'),
  abandons: fc.boolean(),
});

function replayScenario({
  session,
  random,
  weights,
  tapStart,
  tapEnd,
  tickLength,
  shedAbove,
  tailing,
  abandons,
}) {
  const { bus, acpMessages, log, hasDeltas } = sessions[session];
  const getRandomInteger = (upperBound) => random.next().value % upperBound;
  const events = [];
  const mapper = new SessionMapper({ cwd: '/project', idPrefix: 'm', emit: (event) => events.push(event) });
  const [startIndex, endIndex] = [tapStart, tapEnd].map((percent) =>
    Math.floor((bus.length * percent) / 100),
  );
  const limits = { shedAbove, failAbove: Infinity };
  const tapRecords = toTapRecords(bus.slice(startIndex, endIndex), {
    endsTick: () => getRandomInteger(tickLength) === 0,
    limits,
  });
  const isTailed = tailing === 'always' && hasDeltas;
  const isSwitching = tailing === 'switching' && hasDeltas && startIndex === 0;
  const createTailSteps = () => log.map((event) => () => mapper.tail(event));
  mapper.setTailing(isTailed);
  const queues = [
    tapRecords.map((record) => () => mapper.tap(record)),
    isTailed ? createTailSteps() : [],
    acpMessages.map(
      ({ t, msg }) =>
        () =>
          msg.method ? mapper.wire(msg.params.update) : abandons && mapper.abandonTurn(t, 'late'),
    ),
  ];
  // dsh writes to stdout immediately, so the commits from before a late plugin loaded precede its handshake.
  let missedBlockCount = isTailed
    ? 0
    : getCommittedTexts(bus.slice(0, startIndex), 'text').length +
      (hasDeltas ? 0 : getCommittedTexts(bus.slice(0, startIndex), 'reasoning').length);
  for (let index = 0; missedBlockCount > 0; index++) {
    if (acpMessages[index].msg.params?.update.sessionUpdate.endsWith('_chunk')) missedBlockCount--;
    queues[2].shift()();
  }
  while (queues.some((queue) => queue.length > 0)) {
    if (isSwitching && queues[0].length > 0 && getRandomInteger(40) === 0) {
      queues[1] = queues[1].length > 0 ? [] : createTailSteps();
      mapper.setTailing(queues[1].length > 0);
    }
    const source = getRandomInteger(3);
    if (getRandomInteger(50) < weights[source]) queues[source].shift()?.();
  }
  mapper.abandonTurn(Infinity, 'over');
  return { events, isLogComplete: !abandons && (isTailed || (startIndex === 0 && endIndex === bus.length)) };
}

function getKeptBlocks(events, kind) {
  const text = new KeptText(kind);
  for (const event of events) text.add(event);
  return text.blocks;
}

describe('the reconciler, on recordings of real dsh', () => {
  it('keeps the committed text, in order, for any interleaving with a tap that starts late, ends early, resumes or overflows', () => {
    const property = fc.property(scenarioArbitrary, (scenario) => {
      const { name, bus, hasDeltas } = sessions[scenario.session];
      const { events, isLogComplete } = replayScenario(scenario);
      expect(getKeptBlocks(events, 'text'), name).toEqual(getCommittedTexts(bus, 'text'));
      // If ACP delivers both kinds, thoughts and text also keep their relative order.
      const asText = events.map((event) => (event.type === 'thought' ? { ...event, type: 'text' } : event));
      if (!hasDeltas)
        expect(getKeptBlocks(asText, 'text'), name).toEqual(getCommittedTexts(bus, 'text', 'reasoning'));
      // rc.8 sends no thoughts over ACP, so its thoughts are complete only if the log is.
      if (!hasDeltas || isLogComplete)
        expect(getKeptBlocks(events, 'thought'), name).toEqual(getCommittedTexts(bus, 'reasoning'));
      expect(
        events.every((event) => event.text?.isWellFormed() ?? true),
        name,
      ).toBe(true);
      const getCallIds = (type) =>
        events.filter((event) => event.type === type).map((event) => event.call.id);
      expect(getCallIds('tool_result').sort(), name).toEqual([...new Set(getCallIds('tool_call'))].sort());
    });
    return fc.assert(property, { seed: 4, numRuns: 12_000, endOnFailure: true });
  });
});
