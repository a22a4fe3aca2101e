import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { getToolCalls, selectOption } from '../../support/acp.js';
import { createCliFixture } from '../../support/cli-fixture.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';
import { ESCALATION, openSharedSession, reopenSession } from './helpers.js';

const createPatch = (...lines) => ({
  tool: 'apply_patch',
  args: { input: ['*** Begin Patch', ...lines, '*** End Patch'].join('\n'), ...ESCALATION },
});
const getDiffs = ({ content }) => content.filter(({ type }) => type === 'diff');

describeDsh('apply_patch', () => {
  it.skipIf(!isAtLeast('0.4'))(
    'has accurate diffs in its permission request, its result and the history',
    async () => {
      const { client, id, sendPrompt, testEnv } = await openSharedSession();
      const requests = [];
      client.onRequest = (_, request) =>
        selectOption(requests.push(request) === 1 ? 'allow-always' : 'reject-once');
      const getPath = (name) => join(testEnv.project, name);
      const files = { over: 'o\n', up: 'a\r\n  b\r\n', gone: 'g\n', from: 'f\r\n', onto: 't\n' };
      for (const [name, text] of Object.entries(files)) writeFileSync(getPath(name), text);
      const outsidePath = join(testEnv.home, 'outside');
      writeFileSync(outsidePath, 'original\n');
      symlinkSync(outsidePath, getPath('link'));
      await sendPrompt(
        [
          createPatch(
            ...['*** Add File: ~/new', '+n', '*** Add File: over', '+O', '*** Add File: link', '+L'],
            ...['*** Update File: up', '@@', '-b', '+B', '*** Delete File: gone'],
            ...['*** Update File: from', '*** Move to: onto', '@@', '-f', '+F'],
          ),
        ],
        [createPatch('*** Add File: over', '+again')],
      );

      expect(requests).toHaveLength(1);
      expect(getDiffs(requests[0].toolCall)).toMatchObject([
        {
          path: join(testEnv.home, 'new'),
          oldText: null,
          newText: readFileSync(join(testEnv.home, 'new'), 'utf8'),
        },
        { path: getPath('over'), oldText: 'o\n', newText: 'O\n' },
        { path: outsidePath, oldText: 'original\n', newText: readFileSync(outsidePath, 'utf8') },
        { path: getPath('up'), oldText: 'a\n  b\n', newText: 'a\nB\n' },
        { path: getPath('gone'), oldText: 'g\n', newText: '' },
        { path: getPath('from'), oldText: 'f␍\n', newText: '' },
        { path: getPath('onto'), oldText: 't\n', newText: 'F␍\n' },
      ]);
      expect(readFileSync(getPath('onto'), 'utf8')).toBe('F\r\n');
      expect(readFileSync(getPath('over'), 'utf8')).toBe('again\n');
      const paths = getDiffs(requests[0].toolCall).map(({ path }) => path);
      const [liveToolCall] = getToolCalls(client, id);
      expect(liveToolCall.locations).toEqual(paths.map((path) => ({ path })));
      await client.stop();

      const { client: loadingClient } = await reopenSession(testEnv, id);
      for (const toolCall of [liveToolCall, getToolCalls(loadingClient, id)[0]]) {
        const diffs = getDiffs(toolCall);
        expect(diffs.map(({ path }) => path).toSorted()).toEqual(paths.toSorted());
        expect(diffs.filter(({ oldText }) => oldText === null)).toMatchObject([{ path: paths[0] }]);
      }
    },
  );

  it.skipIf(!isAtLeast('0.4'))(
    'is allowed by path rules only if they match all of its paths, and never in ~/.hnx',
    async () => {
      const cliFixture = await createCliFixture({ dsh, shared: true });
      mkdirSync(join(cliFixture.project, 'docs'));
      const script = cliFixture.model.script(
        [createPatch('*** Add File: docs/a', '+a')],
        [createPatch('*** Update File: docs/a', '*** Move to: ../b', '@@', '-a', '+b')],
        [createPatch('*** Add File: ~/.hnx/patched', '+x')],
        [{ tool: 'write', args: { file_path: '~/.hnx/written', content: 'x', ...ESCALATION } }],
        ['Done.'],
      );
      const rules = ['write(./*)', 'write(~/.hnx/*)'].flatMap((rule) => ['--allow', rule]);
      const { stdout, stderr } = await cliFixture.runPiped(['run', '--json', ...rules, script]);
      const expectedRules = ['write(docs/a)', `write(${join(cliFixture.project, '../b')})`];
      const { refused } = JSON.parse(stdout.trim().split('\n').at(-1));
      expect(refused.map(({ rules }) => rules)).toEqual([expectedRules, undefined, undefined]);
      expect(stderr).toContain(`--allow '${expectedRules[0]}' --allow '${expectedRules[1]}' allows this`);
      expect(readFileSync(join(cliFixture.project, 'docs/a'), 'utf8')).toBe('a\n');
      expect(existsSync(join(cliFixture.home, '.hnx/patched'))).toBe(false);
      expect(existsSync(join(cliFixture.home, '.hnx/written'))).toBe(false);
    },
  );
});
