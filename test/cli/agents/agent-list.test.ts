import truncate from 'cli-truncate';
import { describe, expect, it } from 'vitest';
import { AgentList } from '../../../src/cli/agents/agent-list.js';
import { createDiffViewer } from '../../../src/cli/agents/diff-viewer.js';
import { sortRows } from '../../../src/cli/agents/rows.js';
import { createDisplay } from '../../../src/cli/terminal/display.js';
import { getWidth } from '../../../src/cli/terminal/layout.js';

const createRow = (sessionId, fields = {}) => ({
  sessionId,
  name: sessionId,
  state: 'idle',
  cwd: '/project',
  ...fields,
});

function renderWidget(widget, columns = 100, height = 29) {
  const display = {
    ...createDisplay(Object.create(process.stdout, { columns: { value: columns } }), truncate),
    applyStyle: (_style, text) => text,
  };
  return widget.renderFrame(display, columns, height).rows;
}

function openList(rows) {
  const fixture = { rows, actions: [] };
  const list = new AgentList(
    () => sortRows(fixture.rows),
    () => {},
  );
  const widget = list.createWidget((action) =>
    fixture.actions.push('row' in action ? `${action.kind} ${action.row.sessionId}` : action.kind),
  );
  renderWidget(widget);
  return Object.assign(fixture, { list, widget });
}

describe('AgentList', () => {
  it('keeps the selection on its session when the rows are reordered', () => {
    const fixture = openList([createRow('a'), createRow('b')]);
    fixture.rows = [createRow('a'), createRow('b', { state: 'waiting' })];
    expect(renderWidget(fixture.widget).slice(2, 4)).toEqual([
      expect.stringMatching(/^ {2}b +waiting/),
      expect.stringMatching(/^▸ a +idle/),
    ]);
    fixture.widget.insert('x', false);
    expect(fixture.actions).toEqual(['discard a']);
  });

  it('moves within the rendered order, even if an update is pending', () => {
    const fixture = openList([createRow('a'), createRow('b')]);
    fixture.rows = [createRow('a'), createRow('aa'), createRow('b')];
    fixture.widget.handleKey('down', {});
    fixture.widget.handleKey('return', {});
    expect(fixture.actions).toEqual(['attach b']);
  });

  it('selects nothing after the selected session has disappeared', () => {
    const fixture = openList([createRow('a'), createRow('b')]);
    fixture.rows = [createRow('b')];
    expect(renderWidget(fixture.widget).join('\n')).not.toContain('▸');
    fixture.widget.insert('x', false);
    expect(fixture.actions).toEqual([]);
    fixture.widget.handleKey('down', {});
    fixture.widget.insert('d', false);
    expect(fixture.actions).toEqual(['diff b']);
  });

  it('ignores pasted text', () => {
    const { widget, actions } = openList([createRow('a')]);
    widget.insert('x', true);
    expect(actions).toEqual([]);
  });

  it.each([20, 40, 80, 200])(
    'fits 200 sessions with CJK names and control characters into %i columns',
    (columns) => {
      const fields = {
        name: '修复登录页面的错误'.repeat(5),
        activity: '\x1b[2J\n'.repeat(50),
        task: { branch: '分支' },
      };
      const { widget } = openList(
        Array.from({ length: 200 }, (_, index) => createRow(`id-${index}`, fields)),
      );
      widget.handleKey('end', {});
      const lines = renderWidget(widget, columns);
      expect(lines.length).toBeLessThanOrEqual(20);
      expect(Math.max(...lines.map(getWidth))).toBeLessThan(columns);
      expect(lines.filter((line) => line.startsWith('▸'))).toHaveLength(1);
      expect(lines.join('')).not.toMatch(/\p{Cc}/u);
    },
  );

  it('filters the rows', () => {
    const { list, widget } = openList([createRow('first'), createRow('second')]);
    list.filter = 'SEC';
    expect(renderWidget(widget).join('\n')).toContain('second');
    expect(renderWidget(widget).join('\n')).not.toContain('first');
  });
});

describe('createDiffViewer', () => {
  it('scrolls to the last line, and escapes control characters', () => {
    const viewer = createDiffViewer('task', `${'+line\n'.repeat(100)}+last\x1b[2J\n`, () => {});
    expect(renderWidget(viewer).at(-1)).toMatch(/^1-27 of 101/);
    viewer.handleKey('end', {});
    expect(renderWidget(viewer).at(-2)).toBe('+last␛[2J');
  });
});
