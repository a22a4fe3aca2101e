import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { CTRL_C, createCliFixture } from '../../support/cli-fixture.js';

const CTRL_G = '\x07';
const PNG_BASE64 =
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';
const bracketPaste = (text: string): string => `\x1b[200~${text}\x1b[201~`;

it('inserts line breaks, ignores unknown keys, and quits only at the second Ctrl-C', async () => {
  const terminal = (await createCliFixture()).terminal(['chat']);
  await terminal.waitForText(/›$/);
  terminal.type('a\x1b[27;2;13~b\x1b[13;2uc\x1b[27;5;1234~\x1b[<0;1;1Md');
  await terminal.waitForText(/› a\n {2}b\n {2}cd$/);
  terminal.type(CTRL_C + CTRL_C);
  await terminal.waitForText('Press Ctrl-C again to quit');
  terminal.type(`x${CTRL_C}${CTRL_C}still open`);
  await terminal.waitForText(/› still open$/);
  terminal.type(CTRL_C.repeat(3));
  expect(await terminal.exited).toBe(130);
});

it('offers commands and files in a menu', async () => {
  const cliFixture = await createCliFixture();
  for (const directory of ['src', 'dist']) {
    mkdirSync(join(cliFixture.project, directory));
    writeFileSync(join(cliFixture.project, directory, 'cart.js'), 'code');
  }
  writeFileSync(join(cliFixture.project, '.gitignore'), 'dist');
  const terminal = cliFixture.terminal(['chat']);
  await terminal.waitForText(/›$/);
  for (const [keys, expectedText] of [
    ['/', /› \/\n▸ \/\w+ +\w.*\n {2}\/\w+/],
    ['\x1b[B', /› \/\n {2}\/\w+.*\n▸ \/\w+/],
    ['\x1b', /› \/$/],
    ['hel', /› \/hel\n▸ \/help /],
    ['\r', /› \/help\n.*\/quit.*›$/s],
    ['fix @cart', /› fix @cart\n▸ src\/cart\.js$/],
    ['\r', /› fix @src\/cart\.js *$/],
    ['\r', 'Attached src/cart.js'],
  ]) {
    terminal.type(keys);
    await terminal.waitForText(expectedText);
  }
});

it('collapses a long paste and an image path, and sends both in full', async () => {
  const cliFixture = await createCliFixture();
  const imagePath = join(cliFixture.project, 'my shot.png');
  writeFileSync(imagePath, Buffer.from(PNG_BASE64, 'base64'));
  const text = Array.from({ length: 40 }, (_, index) => `row${index}`).join('\r');
  const terminal = cliFixture.terminal(['chat']);
  await terminal.waitForText(/›$/);
  terminal.type(`see ${bracketPaste(text)}${bracketPaste(`'${imagePath}'`)}`);
  await terminal.waitForText(/› see \[Pasted text #1, 40 lines\] \[Image my shot\.png\] *$/);
  terminal.type('\r');
  await terminal.waitForText(/› see row0\n( {2}row\d+\n){38} {2}row39 @".*\n {2}Attached my shot\.png/);
});

it('edits the draft in $VISUAL, and keeps the draft and the edits if the editor fails', async () => {
  const cliFixture = await createCliFixture();
  const editorPath = join(cliFixture.home, 'my editor.sh');
  writeFileSync(editorPath, 'printf "editor:"; read -r line; echo "$line" >> "$1"; [ "$line" != fail ]');
  const terminal = cliFixture.terminal(['chat'], { env: { VISUAL: `sh "${editorPath}"`, EDITOR: 'false' } });
  await terminal.waitForText(/›$/);
  terminal.type(`draft${CTRL_G}`);
  await terminal.enterLine('第二行', 'editor:');
  await terminal.waitForText(/› draft\n {2}第二行$/);
  terminal.type(CTRL_G);
  await terminal.waitForText(/editor:$/);
  terminal.type(CTRL_C);
  await terminal.waitForText(/exited with SIGINT.*› draft\n {2}第二行$/s);
  const chatDirectory = join(cliFixture.home, '.hnx', 'chat');
  const listDrafts = () => readdirSync(chatDirectory).filter((name) => name.startsWith('draft-'));
  expect(listDrafts()).toEqual([]);
  terminal.type(CTRL_G);
  await terminal.enterLine('fail', 'editor:');
  await terminal.waitForText(/exited with code 1\. Your edits are in.*› draft\n {2}第二行$/s);
  expect(readFileSync(join(chatDirectory, listDrafts()[0], 'message.md'), 'utf8')).toBe(
    'draft\n第二行\nfail\n',
  );
});

it('attaches no file that only a collapsed paste mentions, also after a recall', async () => {
  const cliFixture = await createCliFixture();
  for (const name of ['.env', 'notes.txt']) writeFileSync(join(cliFixture.project, name), 'content');
  const terminal = cliFixture.terminal(['chat']);
  await terminal.waitForText(/›$/);
  for (const [index, keys] of [`@notes.txt ${bracketPaste('see @.env\r'.repeat(6))}`, '\x1b[A'].entries()) {
    terminal.type(keys);
    await terminal.enterLine('', '[Pasted text #1, 6 lines]');
    await expect.poll(() => terminal.text().match(/^session /gm)).toHaveLength(index + 1);
  }
  expect(terminal.text().match(/Attached .*/g)).toEqual(['Attached notes.txt', 'Attached notes.txt']);
});

it('does not run a command at the start of a collapsed paste', async () => {
  const terminal = (await createCliFixture()).terminal(['chat']);
  await terminal.waitForText(/›$/);
  terminal.type(bracketPaste('/quit\r'.repeat(6)));
  await terminal.enterLine('', '[Pasted text #1, 6 lines]');
  await terminal.waitForText(/› {2}\/quit\n.*\nsession .*›$/s);
});
