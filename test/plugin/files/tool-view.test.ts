import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createHome } from '../../../fixtures/home.js';
import { resolveToolPath } from '../../../src/plugin/files/file-semantics.js';
import { completeViewFromDisk } from '../../../src/plugin/files/tool-view.js';

/**
 * A fake of dsh's patch library, which dsh 0.2 lacks. A patch is a JSON list of operations, and hunks match literally.
 */
const patchLibrary = {
  parsePatch: JSON.parse,
  applyHunks(before, [{ oldLines, newLines }]) {
    const [oldText, newText] = [oldLines.join('\n'), newLines.join('\n')];
    return before.includes(oldText) ? { ok: true, after: before.replace(oldText, newText) } : { ok: false };
  },
};
const SEMANTICS = { expandsHome: true, hasPhysicalParents: true, patchLibrary };

const addFile = (path, content) => ({ kind: 'add', path, content });
const deleteFile = (path) => ({ kind: 'delete', path });
const updateFile = (path, oldLine, newLine, moveTo) => ({
  kind: 'update',
  path,
  moveTo,
  hunks: [{ oldLines: [oldLine], newLines: [newLine] }],
});

function createProject(contentByPath = {}) {
  const { project, home, remove } = createHome();
  onTestFinished(remove);
  for (const [path, content] of Object.entries(contentByPath)) writeFileSync(join(project, path), content);
  const previewPatch = (operations, semantics = SEMANTICS) => {
    const call = { name: 'apply_patch', args: { input: JSON.stringify(operations) } };
    return completeViewFromDisk(call, { card: 'diff', diffs: [] }, project, semantics);
  };
  return { project, home, previewPatch };
}

describe('the preview of a patch', () => {
  it('includes every operation with its lost text, and every path as a location', () => {
    const { previewPatch } = createProject({ over: 'o\n', up: 'u\n', gone: 'g\n', from: 'f\n', onto: 't\n' });
    const { diffs, locations } = previewPatch([
      addFile('new', 'n\n'),
      addFile('over', 'O\n'),
      updateFile('up', 'u', 'U'),
      deleteFile('gone'),
      updateFile('from', 'f', 'F', 'onto'),
    ]);
    expect(diffs).toEqual([
      { path: 'new', operation: 'add', oldText: null, newText: 'n\n' },
      { path: 'over', operation: 'overwrite', oldText: 'o\n', newText: 'O\n' },
      { path: 'up', operation: 'update', oldText: 'u\n', newText: 'U\n' },
      { path: 'gone', operation: 'delete', oldText: 'g\n', newText: '' },
      { path: 'from', operation: 'delete', oldText: 'f\n', newText: '' },
      { path: 'onto', operation: 'overwrite', oldText: 't\n', newText: 'F\n', movedFrom: 'from' },
    ]);
    expect(locations.map(({ path }) => path)).toEqual(['new', 'over', 'up', 'gone', 'from', 'onto']);
  });

  it('shows the net effect of several operations on one file, through any of its paths', () => {
    const { previewPatch, project } = createProject({ a: '1\n', b: 'b\n' });
    symlinkSync('a', join(project, 'link'));
    const { diffs } = previewPatch([
      updateFile('a', '1', '2'),
      updateFile('link', '2', '3'),
      deleteFile('b'),
      addFile('./b', 'B\n'),
      addFile('temporary', 't\n'),
      deleteFile('temporary'),
    ]);
    expect(diffs).toMatchObject([
      { path: 'a', operation: 'update', oldText: '1\n', newText: '3\n' },
      { path: 'b', operation: 'overwrite', oldText: 'b\n', newText: 'B\n' },
      { path: 'temporary', operation: 'delete', note: 'This file exists only during the patch.' },
    ]);
  });

  it('shows the target of a symbolic link, and the replacement of a dangling link', () => {
    const { previewPatch, project, home } = createProject();
    writeFileSync(join(home, 'outside'), 'precious\n');
    symlinkSync(join(home, 'outside'), join(project, 'link'));
    symlinkSync('missing', join(project, 'dangling'));
    expect(previewPatch([addFile('link', ''), addFile('dangling', '')]).diffs).toMatchObject([
      { path: join(home, 'outside'), operation: 'overwrite', oldText: 'precious\n' },
      { path: 'dangling', operation: 'overwrite', note: expect.stringContaining('symbolic link') },
    ]);
    expect(previewPatch([deleteFile('link')]).diffs[0].note).toContain('through a symbolic link');
  });

  it('reports that dsh will reject the patch, and still shows the operation', () => {
    const { previewPatch } = createProject({ a: 'a\n' });
    expect(previewPatch([updateFile('a', 'x', 'y'), deleteFile('missing')]).diffs).toMatchObject([
      { oldText: 'x\n', newText: 'y\n', note: expect.stringContaining('a hunk does not match') },
      { operation: 'delete', note: expect.stringContaining('does not exist') },
    ]);
  });

  it('keeps CRLF line endings, and reports the conversion of mixed ones', () => {
    const { previewPatch } = createProject({ a: 'a\r\nb\r\n', from: 'a\r\nb\r\n', mixed: 'a\r\nb\n' });
    const operations = [
      updateFile('a', 'b', 'B'),
      updateFile('from', 'b', 'B', 'to'),
      updateFile('mixed', 'b', 'B'),
    ];
    expect(previewPatch(operations).diffs).toMatchObject([
      { oldText: 'a\nb\n', newText: 'a\nB\n', note: undefined },
      { oldText: 'a\r\nb\r\n' },
      { newText: 'a\r\nB\r\n' },
      { note: expect.stringContaining('mixed line endings') },
    ]);
  });

  it('shows the size of a binary or large file, and an excerpt of a large update', () => {
    const large = `${'line\n'.repeat(100_000)}middle\n${'line\n'.repeat(100_000)}`;
    const files = { binary: Buffer.of(1, 0), latin1: Buffer.of(0xe9, 10), a: large, b: large, c: large };
    const { diffs } = createProject(files).previewPatch([
      deleteFile('binary'),
      addFile('latin1', ''),
      deleteFile('a'),
      updateFile('b', 'middle', 'MIDDLE'),
      updateFile('c', 'middle', 'MIDDLE', 'd'),
    ]);
    expect(diffs[0].note).toBe('This deletes a file of 2 bytes; it cannot be shown as text.');
    expect(diffs[1].note).toBe('This replaces a file of 2 bytes; it cannot be shown as text.');
    expect(diffs[2].note).toBe('This deletes a file of 1000007 bytes; only its first 262144 are shown.');
    expect(diffs[3].newText).toBe('line\nline\nline\nMIDDLE\nline\nline\nline\n');
    expect(diffs.slice(5)).toMatchObject([
      { path: 'd', operation: 'add', movedFrom: 'c', note: expect.stringContaining('not shown') },
      { path: 'd', oldText: 'middle\n', newText: 'MIDDLE\n' },
    ]);
  });

  it('lists 500 files in a view of bounded size', () => {
    const paths = Array.from({ length: 500 }, (_, index) => `file${index}`);
    const { previewPatch } = createProject(
      Object.fromEntries(paths.map((path) => [path, 'x'.repeat(20_000)])),
    );
    const { diffs } = previewPatch(paths.map(deleteFile));
    expect(diffs.map(({ path }) => path)).toEqual(paths);
    expect(diffs.at(-1).note).toContain('deletes a file of 20000 bytes');
    expect(JSON.stringify(diffs).length).toBeLessThan(5 * 1024 * 1024);
  });

  it('throws without the parser, and for an unknown operation', () => {
    const { previewPatch } = createProject();
    expect(() => previewPatch([], {})).toThrow('parser is not loaded');
    expect(() => previewPatch([{ kind: 'chmod', path: 'a' }])).toThrow('unknown patch operation');
  });
});

it('adds the replaced text to every diff of an unknown tool that shows an existing file as new', () => {
  const { project } = createProject({ b: 'old\n' });
  const diffs = ['a', 'b'].map((path) => ({ path, oldText: null, newText: 'new\n' }));
  const view = completeViewFromDisk({ name: 'scaffold', args: {} }, { card: 'diff', diffs }, project, {});
  expect(view.diffs).toMatchObject([
    { operation: 'add', oldText: null },
    { operation: 'overwrite', oldText: 'old\n' },
  ]);
});

it.skipIf(process.platform === 'win32')('resolves ~ and link/.. as the running dsh does, or throws', () => {
  const { project, home } = createProject();
  mkdirSync(join(home, 'a/b'), { recursive: true });
  symlinkSync(join(home, 'a/b'), join(project, 'link'));
  const lexical = { expandsHome: false, hasPhysicalParents: false };
  expect(resolveToolPath('~/x', project, SEMANTICS).requested).toBe(join(homedir(), 'x'));
  expect(resolveToolPath('~/x', project, lexical).real).toBe(join(project, '~/x'));
  expect(resolveToolPath('link/../x', project, SEMANTICS).display).toBe(join(home, 'a/x'));
  expect(resolveToolPath('link/../x', project, lexical).real).toBe(join(project, 'x'));
  expect(() => resolveToolPath('~/x', project, {})).toThrow('cannot determine');
  expect(() => resolveToolPath('link/../x', project, {})).toThrow('cannot determine');
});
