/** Opens the files that hnx-tap 0.2.1 wrote. test/snapshots/maintenance/migration.test.ts covers its snapshots. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { createHome } from '../../fixtures/home.js';
import { copyLegacyFiles, LEGACY_SESSION_ID } from '../../fixtures/stored/legacy-home.js';
import { readDiscoveryFiles } from '../../src/daemon/discovery-file.js';
import { readProcessRecord } from '../../src/os/process-record.js';
import { listRunFiles } from '../../src/os/run-files.js';
import { formatRule, parseRule } from '../../src/session/approvals/rules/rule.js';
import { RuleStore } from '../../src/session/approvals/rules/store.js';
import { IdempotencyStore } from '../../src/session/prompts/idempotency-store.js';
import { PromptHistoryStore } from '../../src/session/prompts/prompt-history-store.js';
import { SummaryCache } from '../../src/session-log/summary-cache.js';

function createLegacyHome(directory) {
  const home = createHome();
  onTestFinished(home.remove);
  copyLegacyFiles(home.home, directory);
  return { ...home, cwd: join(home.project, 'app') };
}

it('reads the discovery file and the process record in run/', async () => {
  const { runDir } = createLegacyHome('run');
  const [discoveryFile, recordFile] = await listRunFiles(runDir);
  expect(discoveryFile).toMatchObject({ kind: 'claim', ownerPid: 11086 });
  expect(recordFile).toMatchObject({ kind: 'ledger', ownerPid: 11086 });
  expect(readProcessRecord(recordFile.path)).toMatchObject({ owner: { pid: 11086 }, root: { pid: 11159 } });
  expect(readDiscoveryFiles(runDir)).toMatchObject([
    { pid: 11086, info: { version: '0.2.1', address: discoveryFile.path.replace(/daemon$/, 'sock') } },
  ]);
});

it('reads tap/titles.json', () => {
  const { home, dshHome, cwd } = createLegacyHome('tap');
  const projectName = '--var-tmp-hnx-test-L00rkW-home-project-app--';
  const logPath = join(dshHome, 'sessions', projectName, LEGACY_SESSION_ID, 'session.v4.jsonl.zstd');
  const cache = new SummaryCache(join(home, '.hnx', 'tap', 'titles.json'));
  expect(cache.get(logPath, '16111 1799538226535.6536')).toMatchObject({
    kind: 'listed',
    sessionId: LEGACY_SESSION_ID,
    cwd,
    title: 'first #script0',
  });
});

it('reads rules/, and writes the same rules back byte for byte', async () => {
  const { cwd, env } = createLegacyHome('rules');
  const store = new RuleStore(cwd, env);
  const ruleTexts = [
    'bash(npm test *)',
    'bash(make) with workspace-write in sub',
    'write(docs/*)',
    'mcp__db__query',
  ];
  expect(store.read().map((rule) => formatRule(rule, cwd))).toEqual(ruleTexts);
  const originalContent = readFileSync(store.path, 'utf8');
  await store.add(...ruleTexts.map((text) => parseRule(text, cwd)));
  expect(readFileSync(store.path, 'utf8')).toBe(originalContent);
});

it('reads the idempotency keys in prompts/', () => {
  const { env } = createLegacyHome('prompts');
  expect(new IdempotencyStore(LEGACY_SESSION_ID, env).readRecords()).toMatchObject([
    {
      messageId: '9597ddc6-ee91-43ef-914c-71aa7c18d17e',
      logId: 'f6e727aa-e176-49ca-8d73-8e34cc497630',
      key: 'key-1',
    },
  ]);
});

it('reads chat/history.jsonl', () => {
  const { env } = createLegacyHome('chat');
  expect(new PromptHistoryStore(env).read().map(({ text }) => text)).toEqual([
    'fourth prompt',
    '第五 "prompt"',
  ]);
});
