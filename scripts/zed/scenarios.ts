/** Each scenario opens its own thread, asserts on the ACP log, and leaves the window in the state to capture. */
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import type { Home } from '../../fixtures/home.js';
import type { ScriptedModel, Step } from '../../src/self-test/model/server.js';
import { type AcpLog, type Json, waitUntil } from './acp-log.js';
import type { Zed } from './desktop.js';

type Scenario = (context: { zed: Zed; model: ScriptedModel; home: Home }) => Promise<void>;

const SPECIAL_CHARS_FILE_NAME = 'math #1 100%.js';

export async function prepareProject({ project, dshHome }: Home): Promise<void> {
  // Zed attaches images only if dsh's default model takes them.
  const patch = join(dshHome, 'cordis.patch.yml');
  const model = { id: 'acp', config: { provider: 'deepseek-official', model: 'deepseek-flash' } };
  writeFileSync(patch, JSON.stringify([...JSON.parse(readFileSync(patch, 'utf8')), model]));
  writeFileSync(join(project, SPECIAL_CHARS_FILE_NAME), 'export const add = (a, b) => a - b;\n');
  writeFileSync(join(project, 'sum.js'), 'export const sum = (a, b) => a - b;\n');
  writeFileSync(join(project, '__init__.py'), 'x = 1\n');
  await execa`convert -size 64x64 xc:orange ${join(project, 'logo.png')}`;
}

const createBashStep = (command: string, description: string, extraArgs?: object): Step => ({
  tool: 'bash',
  args: { command, description, ...extraArgs },
});

const createEscalatedStep = (command: string): Step =>
  createBashStep(command, 'Save a copy', {
    sandbox_permissions: 'danger-full-access',
    justification: 'The copy goes outside the project',
  });

/** Queues `replies` for the next model requests, so that the prompts in the screenshots need no script tag. */
function queueReplies(model: ScriptedModel, ...replies: Step[][]): void {
  model.fallback = () => replies.shift() ?? ['OK'];
}

const waitForPermissionRequest = (acpLog: AcpLog): Promise<Json> =>
  waitUntil('a permission request', () => acpLog.getReceived('session/request_permission')[0]);

const getLastRequestText = (model: ScriptedModel): string => JSON.stringify(model.requests.at(-1)?.messages);

export const SCENARIOS: Record<string, Scenario> = {
  async retry({ zed, model }) {
    const acpLog = await zed.openNewThread();
    const waitForFirstAttempt = () =>
      waitUntil('the first attempt', () => acpLog.getText().includes('let a'));
    queueReplies(
      model,
      ['Like this:\n\n~~~~js\nlet a', waitForFirstAttempt, { end: 'cut' }],
      ['A **new** answer.'],
    );
    await zed.runPrompt(acpLog, 'Show me some code');
    assert.match(
      acpLog.getText(),
      /let a\n~~~~\n+\[The reply above was discarded\.\]\n\nA \*\*new\*\* answer\.$/,
    );
    const { result } = await acpLog.waitForResponse('session/new');
    assert.match(JSON.stringify(result.configOptions), /"Effort: .*"Access: .*"Plan: off"/);
  },

  async titles({ zed, model }) {
    const acpLog = await zed.openNewThread();
    const command = 'echo *a* __b__ --c "d"';
    queueReplies(
      model,
      [
        { tool: 'glob', args: { pattern: '**/__init__.*' } },
        { tool: 'read', args: { file_path: '__init__.py' } },
      ],
      [{ tool: 'edit', args: { file_path: '__init__.py', old_string: '1', new_string: '2' } }],
      [createBashStep(command, 'Print')],
    );
    await zed.runPrompt(acpLog, 'Use some tools');
    const titles = acpLog.toolCallUpdates.map(({ title }) => title).join('\n');
    assert.ok(titles.includes(String.raw`\*\*/\_\_init\_\_.\*`) && titles.includes(command), titles);
  },

  async terminal({ zed, model }) {
    const acpLog = await zed.openNewThread();
    queueReplies(model, [createBashStep('echo one; sleep 1; echo two >&2; exit 3', 'Fail')], ['It failed.']);
    await zed.runPrompt(acpLog, 'Run it');
    const metas = acpLog.toolCallUpdates.map(({ _meta }) => _meta ?? {});
    assert.match(metas.map((meta) => meta.terminal_output?.data ?? '').join(''), /one.*two/s);
    assert.equal(metas.findLast((meta) => meta.terminal_exit).terminal_exit.exit_code, 3);
    assert.equal(acpLog.toolCallUpdates.findLast(({ status }) => status).status, 'failed');
  },

  async history({ zed, model, home }) {
    const liveLog = await zed.openNewThread();
    queueReplies(
      model,
      ['It subtracts.'],
      [() => waitUntil('the cancel', () => liveLog.getSent('session/cancel')[0])],
      ['Orange.'],
    );
    await zed.runPrompt(liveLog, '@math', 'is wrong');
    assert.ok(getLastRequestText(model).includes(join(home.project, SPECIAL_CHARS_FILE_NAME)));
    const { response } = await zed.sendPrompt(liveLog, 'Never mind this one');
    await zed.pressKey('Escape');
    assert.equal((await response).result.stopReason, 'cancelled');
    await zed.runPrompt(liveLog, 'Which colour is ', '@logo');
    await zed.takeScreenshot('history-live');
    // After the live session is closed, the history is loaded from dsh's log.
    await zed.runHnxTap(['close', (await liveLog.waitForResponse('session/new')).result.sessionId]);
    const acpLog = await zed.reopenThread();
    assert.match(
      acpLog.getText('user_message_chunk'),
      /^<resource_link> is wrongNever mind this oneWhich.*<image>/,
    );
    assert.equal(acpLog.getText(), 'It subtracts.[The turn was cancelled.]Orange.');
    assert.equal(acpLog.getUpdates('session_info_update')[0].title, `@${SPECIAL_CHARS_FILE_NAME} is wrong`);
    await zed.takeScreenshot('history-reopened');
    // Zed rejects an unknown command without sending it.
    await zed.runPrompt(acpLog, '/plan off');
    await zed.typeText('/');
  },

  async 'other-project'({ zed, home }) {
    const other = join(home.home, 'other');
    mkdirSync(other);
    await zed.runHnxTap(['run', 'A thread of another project'], other);
    await zed.openNewThread();
    const { error } = await (await zed.reopenThread()).waitForResponse('session/load');
    assert.ok(error.message.includes(`belongs to ${other}`), error.message);
  },

  async question({ zed, model }) {
    const acpLog = await zed.openNewThread();
    const questions = [
      { id: 'a', question: 'Which colour?', options: [{ label: 'Red' }, { label: 'Blue' }] },
    ];
    queueReplies(model, [{ tool: 'ask_user_question', args: { questions } }], ['Mauve it is.']);
    const { response } = await zed.sendPrompt(acpLog, 'Paint it');
    await waitForPermissionRequest(acpLog);
    await zed.takeScreenshot('question-asked');
    await zed.click(680, 590);
    await response;
    await zed.runPrompt(acpLog, 'Mauve, please');
    assert.match(getLastRequestText(model), /custom\W+Mauve, please/);
    assert.match(acpLog.getText(), /Mauve it is\.$/);
  },

  async error({ zed, model }) {
    const acpLog = await zed.openNewThread();
    model.fallback = { status: 402, message: 'Insufficient Balance' };
    const { error } = await zed.runPrompt(acpLog, 'Hello');
    assert.match(error.message, /no balance left.*\nAdd credit/);
    assert.equal(error.data, undefined);
  },

  async compact({ zed, model }) {
    const acpLog = await zed.openNewThread();
    // The scripted model counts one token per chunk.
    queueReplies(model, Array(20_000).fill('word '), ['Short.'], ['A summary.']);
    await zed.runPrompt(acpLog, 'Say a lot');
    const [{ used: before }] = acpLog.getUpdates('usage_update');
    await zed.runPrompt(acpLog, 'Say little');
    await zed.runPrompt(acpLog, '/compact ');
    const { used } = acpLog.getUpdates('usage_update').at(-1);
    assert.ok(used < before / 2, `the token usage went from ${before} to ${used}`);
  },

  async 'edit-approval'({ zed, model }) {
    const acpLog = await zed.openNewThread();
    const escalation = { sandbox_permissions: 'danger-full-access', justification: 'to fix the sum' };
    queueReplies(
      model,
      [{ tool: 'read', args: { file_path: 'sum.js' } }],
      [
        {
          tool: 'edit',
          args: { file_path: 'sum.js', old_string: 'a - b', new_string: 'a + b', ...escalation },
        },
      ],
    );
    const { response } = await zed.sendPrompt(acpLog, 'Fix the sum');
    const request = await waitForPermissionRequest(acpLog);
    await zed.takeScreenshot('edit-approval-asked');
    assert.equal(request.params.toolCall.content[0].type, 'diff');
    await zed.pressKey('Escape');
    await response;
  },

  async 'always-allow'({ zed, model }) {
    const acpLog = await zed.openNewThread();
    const call = createEscalatedStep('cp sum.js ../always.js');
    queueReplies(model, [call], [call], ['Copied twice.']);
    const { response } = await zed.sendPrompt(acpLog, 'Copy it twice');
    await waitForPermissionRequest(acpLog);
    await zed.takeScreenshot('always-allow-asked');
    await zed.click(700, 556);
    await response;
    assert.equal(acpLog.getReceived('session/request_permission').length, 1);
    assert.match(acpLog.getText(), /Allowed by a rule.*Copied twice\.$/s);
  },

  async shared({ zed, model, home }) {
    const first = await zed.openNewThread();
    const { sessionId } = (await first.waitForResponse('session/new')).result;
    queueReplies(
      model,
      [{ tool: 'read', args: { file_path: 'sum.js' } }],
      [
        '`sum` subtracts. I will make it add.',
        { tool: 'edit', args: { file_path: 'sum.js', old_string: 'a - b', new_string: 'a + b' } },
      ],
      ['It adds now.'],
      [createEscalatedStep('cp -v sum.js ../backup.js')],
      ['The copy is in your home directory.'],
    );
    await zed.runPrompt(first, 'Fix ', '@sum');
    const second = await zed.reopenThread();
    assert.ok(
      (await second.waitForResponse('session/load')).result._meta.hnx,
      'the second process joins the live session',
    );
    assert.equal(second.getText('user_message_chunk').trim(), 'Fix <resource_link>');
    await zed.pressKey('F7');
    await zed.waitUntilIdle();
    await zed.typeText(`clear; hnx-tap attach ${sessionId.slice(0, 8)}`);
    await zed.pressKey('Return');
    const { response } = await zed.sendPrompt(second, 'Keep a copy');
    await waitForPermissionRequest(second);
    await zed.takeScreenshot('shared-asked');
    await zed.click(250, 600);
    await zed.typeText('y');
    await zed.pressKey('Return');
    assert.equal((await response).result.stopReason, 'end_turn');
    assert.equal(second.getReceived('$/cancel_request').length, 1);
    assert.ok(existsSync(join(home.home, 'backup.js')));
  },
};
