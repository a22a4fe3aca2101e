import { stripVTControlCharacters } from 'node:util';
import { describe, expect, it } from 'vitest';
import { toV2ToolCall } from '../../src/acp/v2/codec.js';
import { formatApproval } from '../../src/cli/terminal/cards.js';
import { createDisplay } from '../../src/cli/terminal/display.js';
import { getApprovalFields } from '../../src/mapper/acp-tool-calls.js';
import { toFinishedCall } from '../../src/mapper/tool-presentation.js';

const createPatchCall = (lines, diffs) => ({
  id: '1',
  name: 'apply_patch',
  title: 'Apply patch',
  kind: 'edit',
  input: { input: ['*** Begin Patch', ...lines, '*** End Patch'].join('\n') },
  diffs,
});
const finishCall = (call, text, diffs = []) =>
  toFinishedCall(
    call,
    { failed: false, content: [{ type: 'text', text }], meta: { diffs } },
    undefined,
    '/p',
  );
const renderApproval = (call) =>
  stripVTControlCharacters(formatApproval(createDisplay(process.stderr), call, undefined, '/p').join('\n'));

describe('the result of a patch', () => {
  const lines = ['*** Add File: new', '+n', '*** Add File: over', '+O', '*** Delete File: gone'];
  const overwrite = { path: '/p/over', oldText: 'o', newText: 'O' };

  it('has creations, deletions and both paths of a move, without a preview', () => {
    const move = ['*** Update File: from', '*** Move to: to', '@@', ' *** Delete File: context', '-f', '+F'];
    const recorded = [
      overwrite,
      { path: '/p/gone', oldText: 'g\n', newText: '' },
      { path: '/p/from', oldText: 'f\n', newText: '' },
    ];
    const report = 'Success. Updated the following files:\nA /p/new\nA /p/over\nM /p/to\nD /p/gone';
    const { status, diffs, locations } = finishCall(createPatchCall([...lines, ...move]), report, recorded);
    expect(status).toBe('completed');
    expect(diffs).toMatchObject([
      { path: '/p/new', operation: 'add', oldText: null, newText: 'n\n' },
      { ...overwrite, operation: 'overwrite' },
      { path: '/p/gone', operation: 'delete', oldText: 'g\n' },
      { path: '/p/from', operation: 'delete', oldText: 'f\n' },
      { path: '/p/to', movedFrom: '/p/from' },
    ]);
    expect(locations).toEqual(diffs.map(({ path }) => ({ path })));
  });

  it('fails if the patch stopped, and has only the completed operations', () => {
    const previewed = [{ path: '/p/gone', operation: 'delete', oldText: 'g\n', newText: '' }];
    const report = 'Patch stopped after 1 of 3 operations.\nCompleted:\nA /p/new\nFailed:';
    expect(finishCall(createPatchCall(lines, previewed), report)).toMatchObject({
      status: 'failed',
      diffs: [{ path: '/p/new' }],
      locations: [{ path: '/p/new' }],
    });
  });

  it('has the new content of a file that is deleted and added again', () => {
    const operations = ['*** Delete File: a', '*** Add File: a', '+A'];
    const recorded = [{ path: '/p/a', oldText: 'a\n', newText: '' }];
    const previewed = [{ path: '/p/a', operation: 'overwrite', oldText: 'a\n', newText: 'A\n' }];
    expect(finishCall(createPatchCall(operations, previewed), 'Success.', recorded).diffs).toEqual(previewed);
    expect(finishCall(createPatchCall(operations), 'Success.', recorded).diffs).toMatchObject([
      { operation: 'delete', oldText: 'a\n' },
      { operation: 'add', newText: 'A\n' },
    ]);
  });

  it('does not show an overwrite through a link as a new file', () => {
    const call = createPatchCall(['*** Add File: link', '+O']);
    expect(finishCall(call, 'Success.\nA /p/link', [overwrite]).diffs).toEqual([overwrite]);
  });
});

it('does not show a binary file that `write` has replaced as new', () => {
  const reported = [{ path: '/p/a', oldText: null, newText: 'A' }];
  const previewed = [{ path: '/p/a', operation: 'overwrite', oldText: '', newText: 'A', note: 'Binary.' }];
  expect(finishCall({ name: 'write', diffs: previewed }, '', reported).diffs).toEqual(previewed);
  expect(finishCall({ name: 'write' }, '<content>\nUpdated file\n</content>', reported).diffs).toMatchObject([
    { operation: 'overwrite', oldText: '' },
  ]);
});

describe('an approval', () => {
  const call = createPatchCall(
    [],
    [
      { path: '/p/[a]', operation: 'delete', oldText: '', newText: '', note: 'Binary.' },
      { path: '/p/from', operation: 'delete', oldText: 'same\nf\n', newText: '' },
      { path: '/p/to', operation: 'add', oldText: null, newText: 'same\nF\n', movedFrom: '/p/from' },
    ],
  );

  it('names deletions and moves in ACP v1 and v2', () => {
    const fields = getApprovalFields(call, undefined);
    expect(fields.content.flatMap((item) => item.content?.text ?? [])).toEqual([
      'Deletes /p/\\[a\\]. Binary.',
      'Deletes /p/from.',
      'Moves /p/from to /p/to.',
    ]);
    expect(toV2ToolCall(fields).content.flatMap((item) => item.changes ?? [])).toEqual([
      { operation: 'delete', path: '/p/[a]' },
      { operation: 'delete', path: '/p/from' },
      { operation: 'add', path: '/p/to' },
    ]);
  });

  it('shows a move in the terminal as its changed lines', () => {
    expect(renderApproval(call).split('\n').slice(1)).toEqual([
      '│ deletes: [a]',
      '│ note: Binary.',
      '│ moves: from → to',
      '│   same',
      '│ - f',
      '│ + F',
    ]);
  });

  it.each([[undefined], [[{ path: '/p/a', oldText: null, newText: '' }]]])(
    'warns, and shows the patch text, if the diffs are %j',
    (diffs) => {
      const unverifiedCall = createPatchCall(['*** Delete File: b'], diffs);
      expect(getApprovalFields(unverifiedCall, undefined).content[0].content.text).toContain(
        'could not determine',
      );
      expect(renderApproval(unverifiedCall)).toContain('could not determine');
      expect(renderApproval(unverifiedCall)).toContain('*** Delete File: b');
    },
  );
});
