import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, it } from 'vitest';
import { MessageInput } from '../../../src/cli/chat/message-input.js';
import { parseImagePaths } from '../../../src/cli/chat/pastes.js';
import { SHELL_PREFIX } from '../../../src/cli/chat/placeholders.js';
import { createTestEnvironment } from '../../support/environment.js';

it('recognizes the forms in which terminals paste image paths', async () => {
  const { project } = await createTestEnvironment({});
  const path = join(project, '截图 1.PNG');
  writeFileSync(path, '');
  for (const text of [path, `'${path}' `, `"${path}"`, path.replaceAll(' ', '\\ '), pathToFileURL(path).href])
    expect(parseImagePaths(text, project)).toEqual([path]);
  expect(parseImagePaths(`'${path}' '${path}'`, project)).toEqual([path, path]);
  for (const text of ['', ' ', 'missing.png', `see '${path}'`])
    expect(parseImagePaths(text, project)).toBeUndefined();
});

// A step is `<key>`, `{pasted text}` or typed text.
it.each([
  [['!', 'ls'], true],
  [['!ls'], false],
  [['!', '{ls}'], true],
  [['ls', '<home>', '!'], true],
  [['!', 'ls', '<return>', '<up>'], true],
  [['{!ls}'], false],
  [['{!l}', 's'], false],
  [['{!ls}', '<return>', '<up>'], false],
  [['!', '{!ls}', '<home>', '<delete>'], false],
  [['!', '<backspace>', '{!ls}'], false],
])('reports whether the ! was typed after %j', (steps, isShellCommand) => {
  expect(submitAfterSteps(steps)).toEqual({ text: '!ls', isShellCommand });
});

it('sends a pasted placeholder character as text', () => {
  expect(submitAfterSteps([`{${SHELL_PREFIX}ls}`])).toEqual({
    text: `${SHELL_PREFIX}ls`,
    isShellCommand: false,
  });
});

it('deletes, cuts and restores a collapsed paste as a unit', () => {
  const text = 'line\n'.repeat(50);
  expect(submitAfterSteps(['a', `{${text}}`, '<backspace>']).text).toBe('a');
  expect(submitAfterSteps(['a ', `{${text}}`, '<ctrl-w>', 'b']).text).toBe('a b');
  expect(submitAfterSteps([`{${text}}`, '<ctrl-u>', 'b', '<ctrl-y>']).text).toBe(`b${text}`);
});

function submitAfterSteps(steps: string[]) {
  const prompts: string[] = [];
  let submission: { text: string; isShellCommand: boolean };
  const input = new MessageInput({
    conversation: { isIdle: true },
    session: { cwd: '.' },
    history: { prompts },
    popQueuedMessage: () => undefined,
    submit(text, _delivery, isShellCommand) {
      prompts.unshift(text);
      submission = { text, isShellCommand };
    },
  });
  for (const step of [...steps, '<return>']) {
    const content = step.slice(1, -1);
    if (step.startsWith('<'))
      input.handleKey(content, { name: content.replace('ctrl-', ''), ctrl: content.startsWith('ctrl-') });
    else if (step.startsWith('{')) input.insert(content, true);
    else input.insert(step, false);
  }
  return submission;
}
