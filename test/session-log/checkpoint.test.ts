import { cpSync, globSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { loadRecording } from '../../fixtures/recordings.js';
import { summarizeFromCheckpoints } from '../../src/session-log/checkpoint.js';
import { findLogInDirectory } from '../../src/session-log/locate.js';

const recording = loadRecording('0.4', 'text');

/** Applies `editRows` to the checkpoint in a copy of the recording, and summarizes the session from it. */
function summarizeFromCheckpoint(editRows) {
  const dshHome = mkdtempSync(join(tmpdir(), 'hnx-checkpoint-'));
  onTestFinished(() => rmSync(dshHome, { recursive: true }));
  cpSync(recording.dshHome, dshHome, { recursive: true });
  const [checkpointPath] = globSync(join(dshHome, 'storages/**/*.json'));
  const checkpoint = JSON.parse(readFileSync(checkpointPath, 'utf8'));
  checkpoint.record.rows = editRows(checkpoint.record.rows);
  writeFileSync(checkpointPath, JSON.stringify(checkpoint));
  const [logPath] = globSync(join(dshHome, 'sessions/**/*.zstd'));
  const { size, mtimeMs } = statSync(logPath);
  const log = { file: findLogInDirectory(dirname(logPath)), size, mtimeMs };
  return summarizeFromCheckpoints(dshHome, [log]).get(log);
}

describe('a checkpoint of dsh 0.4', () => {
  it.each([
    ['as recorded', (rows) => rows],
    ['after a 100 kB system prompt', (rows) => ({ prompt: { val: 'x'.repeat(100_000) }, ...rows })],
    ['with its rows in reverse order', (rows) => Object.fromEntries(Object.entries(rows).reverse())],
    [
      'after a prompt that contains a title row',
      (rows) => ({ prompt: { val: JSON.stringify({ title: { ...rows.title, val: 'Wrong' } }) }, ...rows }),
    ],
  ])('produces the summary %s', (_layout, editRows) => {
    expect(summarizeFromCheckpoint(editRows)).toMatchObject({
      kind: 'listed',
      sessionId: recording.sessionIds[0],
      title: '#script0',
      failed: false,
    });
  });

  it('produces no summary if the user has sent no message', () => {
    const editRows = (rows) => ({
      ...rows,
      titleInput: { ...rows.titleInput, val: { first: null, count: 0 } },
    });
    expect(summarizeFromCheckpoint(editRows)).toBeUndefined();
  });
});
