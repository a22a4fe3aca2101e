import * as fs from 'node:fs';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { createWorkspace } from '../workspace.js';

const NAMES = [
  'a',
  'b',
  '_a',
  ':(glob)*',
  '-n \n"\\',
  '\xff\xfe',
  'git~1',
  'x'.repeat(255),
  '.gitattributes',
];
const path = fc.array(fc.constantFrom('a', 'b', ...NAMES), { minLength: 1, maxLength: 3 });
const text = fc.constantFrom('', 'one\r\n', 'two\r\n', '\0\xff\n$Id$', '* text=auto eol=crlf ident\n');
const operation = fc.oneof(
  { weight: 3, arbitrary: fc.tuple(fc.constant('write'), path, text) },
  fc.tuple(fc.constant('chmod'), path, fc.constantFrom(0o600, 0o644, 0o755, 0o400, 0o664, 0o4750)),
  fc.tuple(fc.constant('link'), path, fc.constantFrom('a', '..', '../outside', '\xff/nowhere')),
  fc.tuple(fc.constant('rename'), path, path),
  fc.tuple(fc.constantFrom('remove', 'mkdir'), path),
);
const operations = fc.array(operation, { minLength: 1, maxLength: 8 });

function applyOperation(root, [kind, names, value]) {
  const resolvePath = (parts) => Buffer.from([root, ...parts].join('/'), 'latin1');
  const statPath = (parts) => fs.lstatSync(resolvePath(parts), { throwIfNoEntry: false });
  const removePath = (parts) =>
    statPath(parts) &&
    (statPath(parts).isDirectory() ? clearDirectory(parts) : fs.unlinkSync(resolvePath(parts)));
  function clearDirectory(parts) {
    for (const name of fs.readdirSync(resolvePath(parts), 'latin1')) removePath([...parts, name]);
    fs.rmdirSync(resolvePath(parts));
  }
  function makeDirectory(parts) {
    if (parts.length === 0) return;
    makeDirectory(parts.slice(0, -1));
    if (statPath(parts)?.isDirectory()) return;
    removePath(parts);
    fs.mkdirSync(resolvePath(parts));
  }
  makeDirectory(kind === 'mkdir' ? names : names.slice(0, -1));
  const stats = statPath(names);
  if (kind === 'remove' || kind === 'link' || (kind === 'write' && !(stats?.isFile() && stats.mode & 0o200)))
    removePath(names);
  if (kind === 'write') fs.writeFileSync(resolvePath(names), value, 'latin1');
  if (kind === 'link') fs.symlinkSync(Buffer.from(value, 'latin1'), resolvePath(names));
  if (kind === 'chmod' && stats && !stats.isSymbolicLink())
    fs.chmodSync(resolvePath(names), stats.isDirectory() ? (value & 0o777) | 0o700 : value);
  if (kind === 'rename' && stats && names[0] !== value[0]) {
    makeDirectory(value.slice(0, -1));
    removePath(value);
    fs.renameSync(resolvePath(names), resolvePath(value));
  }
}

it('undoes and redoes arbitrary turns exactly, and writes nothing outside the workspace', async () => {
  const property = fc.asyncProperty(
    operations,
    fc.array(operations, { minLength: 1, maxLength: 3 }),
    async (initialOperations, turns) => {
      const workspace = createWorkspace();
      const applyOperations = (operationList) =>
        operationList.map((operation) => applyOperation(workspace.project, operation));
      fs.mkdirSync(`${workspace.home}/outside`);
      applyOperations(initialOperations);
      const states = [workspace.readState()];
      for (const turn of turns) {
        await workspace.runCommandTurn(() => applyOperations(turn));
        const currentState = workspace.readState();
        if (JSON.stringify(currentState) !== JSON.stringify(states.at(-1))) states.push(currentState);
      }
      const emptyOutcome = { skipped: {}, omitted: {} };
      for (const before of states.toReversed().slice(1)) {
        expect(await workspace.undo()).toEqual(emptyOutcome);
        expect(workspace.readState()).toEqual(before);
      }
      expect(await workspace.undo()).toBeUndefined();
      for (const after of states.slice(1)) {
        expect(await workspace.redo()).toEqual(emptyOutcome);
        expect(workspace.readState()).toEqual(after);
      }
      expect(fs.readdirSync(`${workspace.home}/outside`)).toEqual([]);
    },
  );
  await fc.assert(property, { seed: Number(process.env.SEED ?? 17), numRuns: 40 });
});

it('preserves the user’s changes after a turn, with and without force', async () => {
  const property = fc.asyncProperty(
    operations,
    operations,
    operations,
    fc.boolean(),
    async (initialOperations, turn, userOperations, force) => {
      const workspace = createWorkspace();
      const applyOperations = (operationList) =>
        operationList.map((operation) => applyOperation(workspace.project, operation));
      fs.mkdirSync(`${workspace.home}/outside`);
      applyOperations(initialOperations);
      await workspace.runCommandTurn(() => applyOperations(turn));
      const afterTurn = workspace.readState();
      applyOperations(userOperations);
      const afterUser = workspace.readState();
      const listFiles = (state) =>
        Object.entries(state).filter(([, description]) => !description.endsWith('/'));
      await workspace.undo({ force });
      const userFiles = listFiles(afterUser).filter(([name, description]) => afterTurn[name] !== description);
      if (!force) expect(workspace.readState()).toMatchObject(Object.fromEntries(userFiles));
      await workspace.redo();
      expect(workspace.readState()).toMatchObject(Object.fromEntries(listFiles(afterUser)));
      expect(fs.readdirSync(`${workspace.home}/outside`)).toEqual([]);
    },
  );
  await fc.assert(property, { seed: Number(process.env.SEED ?? 17), numRuns: 40 });
});
