import xterm from '@xterm/headless';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { AttentionTracker } from '../../../src/cli/terminal/attention-tracker.js';
import { TerminalWindow } from '../../../src/cli/terminal/window.js';

function createWindow(isTTY) {
  const chunks = [];
  return { chunks, window: new TerminalWindow({ isTTY, write: (text) => chunks.push(text) }) };
}

describe('TerminalWindow', () => {
  beforeEach(() => void vi.stubEnv('TERM', 'xterm'));
  afterEach(() => void vi.unstubAllEnvs());

  it('keeps control characters inside the title and the notification', async () => {
    const { chunks, window } = createWindow(true);
    const text = '标题\x07a\x1b\\b\x9cc\x18d\ne\x1b]2;f';
    window.setTitle(text);
    window.sendNotification(text);
    const emulator = new xterm.Terminal({ allowProposedApi: true });
    const payloads = [];
    for (const code of [2, 9]) emulator.parser.registerOscHandler(code, (data) => payloads.push(data) > 0);
    await new Promise((resolve) => emulator.write(chunks.join(''), resolve));
    window.restoreTitle();
    const expectedPayload = 'hnx-tap: 标题␇a␛\\b<U+009C>c␘d e␛]2;f';
    expect(payloads).toEqual([expectedPayload, expectedPayload]);
    expect(emulator.buffer.active.getLine(0).translateToString(true)).toBe('');
  });

  it.each([
    [false, 'xterm'],
    [true, 'dumb'],
  ])('writes nothing if isTTY is %s and TERM is %s', (isTTY, term) => {
    vi.stubEnv('TERM', term);
    const { chunks, window } = createWindow(isTTY);
    window.setTitle('title');
    window.sendNotification('text');
    window.restoreTitle();
    expect(chunks).toEqual([]);
  });
});

describe('AttentionTracker', () => {
  it('reports each request once, and only the end of a long turn', () => {
    const tracker = new AttentionTracker();
    const updateState = (now, state, request) =>
      tracker.update([{ sessionId: 'id', name: 'task', state, request }], now);
    expect(updateState(0, 'busy')).toEqual([]);
    expect(updateState(9000, 'idle')).toEqual([]);
    expect(updateState(20_000, 'waiting', 'first')).toEqual(['Waiting for you: task']);
    expect(updateState(21_000, 'waiting', 'first')).toEqual([]);
    expect(updateState(22_000, 'waiting', 'second')).toEqual(['Waiting for you: task']);
    expect(updateState(30_000, 'failed')).toEqual(['Turn failed: task']);
    expect(updateState(50_000, 'failed')).toEqual([]);
  });
});
