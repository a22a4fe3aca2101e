import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { MOVE_WORKSPACE_ROW } from '../../../fixtures/dsh/patch-rows.js';
import { createBashStep, getToolCalls } from '../../support/acp.js';
import { describeDsh, isAtLeast } from '../../support/real-dsh.js';
import {
  createWriteCall,
  findDiff,
  getTexts,
  openSharedSession,
  recordPermissionRequests,
  reopenSession,
} from './helpers.js';

/** Before 0.2, dsh sessions have no changeable working directory. */
const isBefore02 = !isAtLeast('0.2');
const createCdCall = (directory) => ({ tool: 'working_directory', args: { cd: directory } });
const createReadCall = (file_path) => ({ tool: 'read', args: { file_path } });

describeDsh('The working directory', () => {
  // dsh 0.4 has removed the `working_directory` tool, and the `cwd` argument of `subagent`.
  it.skipIf(isBefore02 || isAtLeast('0.4'))(
    'applies to tool calls, permission requests, subagents, histories and resumed sessions',
    async () => {
      const { client, id, sendPrompt, testEnv, model } = await openSharedSession({
        capabilities: { subagents: {} },
      });
      const requests = recordPermissionRequests(client, 'allow-once');
      const file = join(testEnv.project, 'sub', 'n.txt');
      const nestedDirectory = join(testEnv.project, 'sub', 'deep');
      mkdirSync(nestedDirectory, { recursive: true });
      const subagentArgs = {
        description: 'Helper',
        cwd: 'deep',
        prompt: model.script([createReadCall('z')], ['Done.']),
      };
      await sendPrompt(
        [createCdCall('sub'), createWriteCall('n.txt')],
        [createBashStep('pwd', { workdir: 'deep' })],
        [{ tool: 'subagent', args: subagentArgs }],
      );
      expect(readFileSync(file, 'utf8')).toBe('new\n');
      const expectedWrite = { title: `Write ${file}`, locations: [{ path: file }] };
      expect(requests[0]).toMatchObject(expectedWrite);
      expect(getToolCalls(client, id)[1]).toMatchObject(expectedWrite);
      expect(findDiff(requests[0]).path).toBe(file);
      expect(getTexts(getToolCalls(client, id)[2]).join('\n')).toContain(
        `In ${nestedDirectory}`.replaceAll('_', '\\_'),
      );
      const getSubagentId = () => client.getUpdates(id, 'subagent_update')[0]?.sessionId;
      await expect
        .poll(() => getToolCalls(client, getSubagentId()))
        .toMatchObject([{ locations: [{ path: join(nestedDirectory, 'z') }] }]);
      await client.stop();

      const { client: loadingClient } = await reopenSession(testEnv, id);
      expect(getToolCalls(loadingClient, id)[1]).toMatchObject(expectedWrite);
      await loadingClient.stop();
      const { client: resumingClient } = await reopenSession(testEnv, id, { method: 'session/resume' });
      await resumingClient.prompt(id, model.script([createReadCall('n.txt')]));
      expect(getToolCalls(resumingClient, id)).toMatchObject([
        { status: 'completed', locations: [{ path: file }] },
      ]);
    },
  );

  it.skipIf(!isAtLeast('0.4'))(
    'is updated when the workspace root moves, live and in a history',
    async () => {
      const { client, id, sendPrompt, testEnv } = await openSharedSession({
        rows: [MOVE_WORKSPACE_ROW],
      });
      const requests = recordPermissionRequests(client, 'allow-once');
      const file = join(testEnv.project, 'sub', 'n.txt');
      mkdirSync(join(testEnv.project, 'sub'));
      await sendPrompt([{ tool: 'move_workspace', args: { path: 'sub' } }], [createWriteCall('n.txt')]);
      expect(readFileSync(file, 'utf8')).toBe('new\n');
      const expected = { title: `Write ${file}`, locations: [{ path: file }] };
      expect(requests).toMatchObject([expected]);
      expect(getToolCalls(client, id)[1]).toMatchObject(expected);
      await client.stop();
      const { client: loadingClient } = await reopenSession(testEnv, id);
      expect(getToolCalls(loadingClient, id)[1]).toMatchObject(expected);
    },
  );
});
