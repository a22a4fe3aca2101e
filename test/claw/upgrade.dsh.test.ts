import { createHash } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, it } from 'vitest';
import { writeJson } from '../../fixtures/claw/store.js';
import storedBy011 from '../../fixtures/claw/stored-by-0.1.1.json' with { type: 'json' };
import storedBy021 from '../../fixtures/claw/stored-by-0.2.1.json' with { type: 'json' };
import { describeDsh } from '../support/real-dsh.js';
import { useClawFixture } from './support/claw-fixture.js';

const computeSha256 = (text) => createHash('sha256').update(text).digest('hex');

/** Lists the strings in the stored files that derive from a session's `id` and `directory`. */
const listDerivedNames = (id, directory) => [
  computeSha256(id),
  computeSha256(JSON.stringify([id])),
  computeSha256(`${directory}\0${id}`),
  computeSha256(`${directory}\0Greeting\0plan.json`),
  id,
  directory,
];

/**
 * Installs the files that an older hnx-tap and claw 0.2.26 stored, rewritten for `model`'s session and today's date.
 * Returns the id of the stored assignment.
 */
function installStoredFiles({ sessionId, folder: directory, files }, home, model) {
  const currentNames = listDerivedNames(model.id, model.directory);
  const formatDay = (dayOffset) => new Date(Date.now() + dayOffset * 86_400_000).toISOString().slice(0, 10);
  const [, createdOn] = /"createdAt":"(.{10})/.exec(JSON.stringify(files));
  const text = listDerivedNames(sessionId, directory)
    .reduce((all, name, index) => all.replaceAll(name, currentNames[index]), JSON.stringify(files))
    .replace(/\d{4}-\d\d-\d\d(?=[T/"])/g, (date) =>
      formatDay((Date.parse(date) - Date.parse(createdOn)) / 86_400_000),
    );
  const paths = Object.entries(JSON.parse(text)).map(([path, content]) => {
    writeJson(path.startsWith('project/') ? join(model.directory, path.slice(8)) : join(home, path), content);
    return path;
  });
  return basename(
    paths.find((path) => path.startsWith('.hnx')),
    '.json',
  );
}

describeDsh('files stored by older versions', () => {
  const clawFixture = useClawFixture();

  it.each([
    ['0.1.1', 'project', storedBy011],
    ['0.1.1', 'session', storedBy011],
    ['0.2.1', 'project', storedBy021],
    ['0.2.1', 'session', storedBy021],
  ])("open: %s's %s plan and assignment", async (_, scope, stored) => {
    const model = await clawFixture.openSession();
    await model.waitForRequest();
    const assignment_id = installStoredFiles(stored[scope], clawFixture.home.home, model);
    await model.setMode('read-only');
    expect((await model.callClaw('plan.show')).tasks).toHaveLength(3);
    await model.setMode('workspace-write');
    expect((await model.callClaw('context')).activeWorkflow.planStatus).toBe('process.active');
    expect(await model.callClaw('task.done', { id: 2 })).toMatchObject({
      ok: true,
      nextTask: { title: 'Ship' },
    });
    expect(await model.callClaw('plan.done', { retrospective: 'Fine' })).toMatchObject({ ok: true });
    expect(readdirSync(join(model.directory, '.claw/runtime/hnx-v1'))).not.toContain('records');
    expect((await model.callClaw('context')).activeWorkflow).toBeUndefined();
    expect(await model.callClaw('delegate.result', { assignment_id })).toMatchObject({ result: 'Nobody' });
  });
});
