/** Runs random sequences on real git and real files, and checks each restore against a log of every write and its writer. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { createHome } from '../../../fixtures/home.js';
import { tryOrUndefined } from '../../../src/os/try.js';
import { executeRestore } from '../../../src/snapshots/index.js';
import { ONLY_COPY_REASON } from '../../../src/snapshots/restore/plan.js';
import { createSession, setFile } from '../workspace.js';

const RUN_COUNT = Number(process.env.HNX_MODEL_RUNS ?? 30);
const SEED = Number(process.env.SEED ?? 22);
const INNER_PATH = 'inner/c';
const PATHS = ['a', 'b', INNER_PATH];

const write = fc.record({
  path: fc.constantFrom(...PATHS),
  isDeletion: fc.constantFrom(false, false, false, true),
});
const createActionArbitrary = (kind, fields = {}) => fc.record({ kind: fc.constant(kind), ...fields });
const otherWrite = createActionArbitrary('other', { write, usesCommand: fc.boolean() });
const userSave = createActionArbitrary('save', { write });
const toolStep = fc.oneof(
  { weight: 4, arbitrary: createActionArbitrary('edit', { write }) },
  {
    weight: 3,
    arbitrary: createActionArbitrary('command', {
      write,
      concurrentAction: fc.option(fc.oneof(userSave, otherWrite), { freq: 2 }),
    }),
  },
  createActionArbitrary('read-only', { write }),
  userSave,
);
const turnAction = createActionArbitrary('turn', {
  steps: fc.array(toolStep, { minLength: 1, maxLength: 3 }),
});
const restoreFields = {
  decision: fc.constantFrom('unavailable', 'reject', 'approve', 'approve', 'force'),
  killAfterReads: fc.oneof({ weight: 5, arbitrary: fc.constant(undefined) }, fc.constantFrom(0, 1)),
  index: fc.nat(3),
};
const action = fc.oneof(
  { weight: 2, arbitrary: turnAction },
  { weight: 2, arbitrary: userSave },
  otherWrite,
  createActionArbitrary('killed-turn', { write }),
  { weight: 5, arbitrary: createActionArbitrary('undo', restoreFields) },
  { weight: 3, arbitrary: createActionArbitrary('redo', restoreFields) },
  createActionArbitrary('rewind', restoreFields),
);
const sequence = fc.record({
  isOtherInside: fc.boolean(),
  first: turnAction,
  actions: fc.array(action, { minLength: 3, maxLength: 7, size: 'max' }),
});

/** Removes each subsequence of `writes` that ends in its initial state, such as a creation followed by a deletion. */
function removeCycles(writes) {
  if (writes.length === 0) return [];
  const cycleEnd = writes.findLastIndex(({ after }) => after === writes[0].before);
  return cycleEnd > 0
    ? removeCycles(writes.slice(cycleEnd + 1))
    : [writes[0], ...removeCycles(writes.slice(1))];
}

class Model {
  /** Each write during a turn of the session: `{ label, writer, path, before, after }`. */
  writes = [];
  /** Each version that a restore has replaced: `{ restorePoint, path, content }`. */
  replacedVersions = [];
  #turns = [];
  #currentTurn;
  #filesAtKill;
  #versionCount = 0;

  constructor({ project, env }, isOtherInside) {
    this.project = project;
    this.otherPrefix = isOtherInside ? 'inner/' : '';
    mkdirSync(join(project, 'inner'));
    for (const path of ['a', INNER_PATH]) writeFileSync(join(project, path), `original ${path}`);
    this.session = createSession({ id: 'own', cwd: project, env });
    this.otherSession = createSession({ id: 'other', cwd: join(project, this.otherPrefix), env });
  }

  readFiles() {
    const readFile = (path) => tryOrUndefined(() => readFileSync(join(this.project, path), 'utf8'));
    return Object.fromEntries(PATHS.map((path) => [path, readFile(path)]));
  }

  /** Every version is unique, so its content identifies its writer. */
  #logWrite(writer, { path, isDeletion }) {
    const after = isDeletion ? undefined : `${writer} ${++this.#versionCount}`;
    const before = this.readFiles()[path];
    if (this.#currentTurn && before !== after)
      this.writes.push({ label: this.#currentTurn.label, writer, path, before, after });
    return after;
  }

  #writeFile(writer, write) {
    setFile(join(this.project, write.path), this.#logWrite(writer, write));
  }

  #writeAsOther({ write: { path: anyPath, isDeletion }, usesCommand }) {
    const write = { path: this.otherPrefix ? INNER_PATH : anyPath, isDeletion };
    return this.otherSession.runTurn((tools) =>
      usesCommand
        ? tools.runCommand(() => this.#writeFile('other', write))
        : tools.editFile(write.path.slice(this.otherPrefix.length), this.#logWrite('other', write)),
    );
  }

  async #withTurn(run) {
    this.#currentTurn = { label: `turn ${this.#turns.length}`, startedAt: Date.now() };
    this.#turns.push(this.#currentTurn);
    await run(this.#currentTurn.label);
    this.#currentTurn = undefined;
  }

  async runAction(action) {
    const { kind, write, concurrentAction } = action;
    const { session } = this;
    if (kind === 'save') return this.#writeFile('user', write);
    if (kind === 'other') return this.#writeAsOther(action);
    if (kind === 'edit') return session.tools.editFile(write.path, this.#logWrite('edit', write));
    if (kind === 'read-only') return session.tools.runReadOnlyCommand(() => this.#writeFile('user', write));
    if (kind === 'command') {
      this.#currentTurn.hasCommand = true;
      return session.tools.runCommand(() => {
        this.#writeFile('command', write);
        return concurrentAction && this.runAction(concurrentAction);
      });
    }
    if (kind === 'killed-turn')
      return this.#withTurn((label) =>
        session.killDuringCommand(() => this.#writeFile('killed', write), label),
      );
    if (kind !== 'turn') return this.#checkRestore(action);
    const runSteps = async () => {
      for (const step of action.steps) await this.runAction(step);
    };
    return this.#withTurn((label) => session.runTurn(runSteps, label));
  }

  /** A blob read that never resolves simulates a kill. The operation is then abandoned between two of its writes. */
  #runRestore({ kind, decision, killAfterReads, index }) {
    const promptTime = this.#turns[index % this.#turns.length].startedAt;
    const consent = { unavailable: 'unavailable', reject: new Set(), approve: new Set(PATHS) }[decision];
    const options = { force: decision === 'force', all: decision === 'force', consent };
    return this.session.withHistory(async (undoHistory) => {
      const { git } = undoHistory.store;
      const openBlobReader = git.openBlobReader.bind(git);
      const killed = Promise.withResolvers();
      let readCount = 0;
      git.openBlobReader = () => {
        const reader = openBlobReader();
        const read = (blob) => {
          if (readCount++ !== killAfterReads) return reader.read(blob);
          reader[Symbol.dispose]();
          killed.resolve({ status: 'killed', operation: undoHistory.history.operations.at(-1) });
          return new Promise(() => {});
        };
        return { ...reader, read };
      };
      const previousOperation = undoHistory.history.operations.at(-1);
      const outcome = await Promise.race([
        executeRestore(undoHistory, { kind, promptTime }, options),
        killed.promise,
      ]);
      const { turnIds = [], groupNumber } = outcome.operation ?? {};
      const labels = undoHistory.history.turns
        .filter(({ id }) => turnIds.includes(id))
        .map(({ label }) => label);
      const isResumed =
        previousOperation?.groupNumber === groupNumber && previousOperation?.isComplete === false;
      return { ...outcome, labels, isResumed, isContinued: previousOperation?.groupNumber === groupNumber };
    });
  }

  /** An undo without `force` may revert only consecutive writes that are confirmed, or that the user has approved. */
  #checkUndonePath(path, before, after, labels, hasConsent) {
    const writes = this.writes.filter((write) => write.path === path && labels.includes(write.label));
    const isAllowed = ({ writer, label }) =>
      writer === 'edit' ||
      (hasConsent && writer !== 'killed' && this.#turns.find((turn) => turn.label === label).hasCommand);
    const isJustifiedBy = (run) =>
      run[0].before === after &&
      run.at(-1).after === before &&
      run.every((write, index) => index === 0 || run[index - 1].after === write.before) &&
      removeCycles(run).every(isAllowed);
    const runs = writes.flatMap((_, start) =>
      writes.slice(start).map((_, length) => writes.slice(start, start + length + 1)),
    );
    expect(runs.some(isJustifiedBy), `${path}: "${before}" became "${after}"`).toBe(true);
    expect(String(before), `${path} contained another session's write`).not.toMatch(/^(other|killed)/);
    if (!hasConsent && before !== undefined) expect(before, `${path} was unconfirmed`).toMatch(/^edit/);
  }

  async #checkRestore(action) {
    const { kind, decision } = action;
    const before = this.readFiles();
    const { status, operation, labels, isResumed, isContinued } = await this.#runRestore(action);
    const after = this.readFiles();
    const changedPaths = PATHS.filter((path) => before[path] !== after[path]);
    if (!operation) return expect(changedPaths).toEqual([]);

    const describeChange = (hasBefore, hasAfter) =>
      hasBefore ? (hasAfter ? 'changed' : 'deleted') : 'created';
    if (status === 'done')
      expect(
        Object.fromEntries(operation.changes.map(({ path, from, to }) => [path, describeChange(from, to)])),
      ).toEqual(
        Object.fromEntries(changedPaths.map((path) => [path, describeChange(before[path], after[path])])),
      );
    for (const path of changedPaths) {
      const version = {
        restorePoint: operation.number,
        kind,
        path,
        content: before[path],
        written: after[path],
      };
      this.replacedVersions.push(version);
      if (decision === 'force') continue;
      // Finishing an interrupted operation uses its consent, which does not cover what has been saved since.
      if (isResumed) expect(before[path]).toBe(this.#filesAtKill[path]);
      else if (kind !== 'redo')
        this.#checkUndonePath(path, before[path], after[path], labels, decision === 'approve');
      else this.#checkRedonePath(version);
    }
    if (status === 'killed') this.#filesAtKill = after;
    if (status === 'done' && kind === 'undo' && !isContinued)
      this.#checkConfirmedPaths(before, after, labels, operation);
  }

  /** A redo without `force` only reverses a write of an undo. */
  #checkRedonePath({ path, content, written }) {
    const undone = this.replacedVersions.filter(
      (version) => version.kind !== 'redo' && version.path === path,
    );
    expect(undone.map((version) => version.written)).toContain(content);
    expect(undone.map((version) => version.content)).toContain(written);
  }

  /** A file that only edit tools wrote is restored, unless it may hold the only copy of a deleted one. */
  #checkConfirmedPaths(before, after, labels, { skipped }) {
    for (const path of PATHS) {
      const writes = this.writes.filter((write) => write.path === path && labels.includes(write.label));
      const isConfirmed = writes.length > 0 && writes.every(({ writer }) => writer === 'edit');
      const isKept = skipped.some((change) => change.path === path && change.reason === ONLY_COPY_REASON);
      if (isConfirmed && !isKept && before[path] === writes.at(-1).after)
        expect(after[path]).toBe(writes[0].before);
    }
  }

  async checkRecovery() {
    for (const [operationNumber, versions] of Map.groupBy(
      this.replacedVersions,
      (version) => version.restorePoint,
    )) {
      await this.session.runRestore({ kind: 'recover', operationNumber }, { force: true });
      expect(this.readFiles()).toMatchObject(
        Object.fromEntries(versions.map(({ path, content }) => [path, content])),
      );
    }
  }
}

it('loses no version, changes nothing without proof or consent, and reports the changes on disk', {
  timeout: RUN_COUNT * 5000,
}, async () => {
  let replacedCount = 0;
  const property = fc.asyncProperty(sequence, async ({ isOtherInside, first, actions }) => {
    const home = createHome();
    try {
      const model = new Model(home, isOtherInside);
      for (const action of [first, ...actions]) await model.runAction(action);
      await model.checkRecovery();
      expect(model.session.notices).toEqual([]);
      replacedCount += model.replacedVersions.length;
    } finally {
      home.remove();
    }
  });
  await fc.assert(property, { seed: SEED, numRuns: RUN_COUNT, endOnFailure: true });
  expect(replacedCount).toBeGreaterThan(RUN_COUNT / 2);
});
