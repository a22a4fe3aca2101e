import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { createHome } from '../../fixtures/home.js';
import { isWritableFromWorkspace } from '../../src/os/sandbox-paths.js';

it.each([
  ['next to it', 'other/hnx', false],
  ['whose name has the workspace name as a prefix', 'work2', false],
  ['inside it', 'work/hnx', true],
  ['inside it that does not exist yet', 'work/new/hnx', true],
  ['behind a link that points into it', 'other/into', true],
  ['behind a link inside it', 'work/out/hnx', true],
  ['behind a dangling link that points into it', 'other/dangling', true],
  ['behind a link that points outside it', 'other/beside', false],
])('detects whether a workspace permits writing to a directory %s', (_, directory, isWritable) => {
  const { home, remove } = createHome();
  onTestFinished(remove);
  const resolvePath = (path) => join(home, path);
  for (const path of ['work/hnx', 'work2', 'other/hnx']) mkdirSync(resolvePath(path), { recursive: true });
  symlinkSync(resolvePath('work/hnx'), resolvePath('other/into'));
  symlinkSync(resolvePath('other'), resolvePath('work/out'));
  symlinkSync(resolvePath('work/new'), resolvePath('other/dangling'));
  symlinkSync(resolvePath('work2'), resolvePath('other/beside'));
  expect(isWritableFromWorkspace(resolvePath('work'), resolvePath(directory))).toBe(isWritable);
});
