/** Edits the draft in `$VISUAL` or `$EDITOR`. */

import { addAbortListener, once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { spawn } from 'cross-spawn';
import { parseArgsStringToArgv } from 'string-argv';
import { findProgram } from '../../os/find-program.js';
import { hnxHome, openPrivateDirectory } from '../../os/run-dir.js';
import { tryOrUndefined } from '../../os/try.js';
import { getErrorMessage, UsageError } from '../exit.js';
import { decodeText, MIB, readBytes } from '../files.js';

const MAX_DRAFT_BYTES = 4 * MIB;

function findEditorCommand(env: NodeJS.ProcessEnv): { program: string; args: string[] } {
  const variable = env.VISUAL?.trim() ? 'VISUAL' : 'EDITOR';
  const [name, ...args] = parseArgsStringToArgv(env[variable] ?? '');
  if (!name) throw new UsageError('cannot open an editor: set VISUAL or EDITOR, such as EDITOR=vim.');
  const program = findProgram(name, process.cwd(), env);
  if (!program) throw new UsageError(`cannot open an editor: "${name}" in ${variable} was not found.`);
  return { program, args };
}

/** Resolves with the saved text. If it rejects after the user has saved changes, the error names their file. */
export async function editInExternalEditor(
  text: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<string> {
  const { program, args } = findEditorCommand(env);
  // The agent's sandbox can write to the system's temporary directory, but not here.
  const directory = mkdtempSync(join(openPrivateDirectory(join(hnxHome(env), 'chat')), 'draft-'));
  const path = join(directory, 'message.md');
  const removeDirectory = (): void => rmSync(directory, { recursive: true, force: true });
  const initialContent = text && `${text}\n`;
  try {
    writeFileSync(path, initialContent, { mode: 0o600 });
    // stdout may be a pipe, but stderr is the terminal.
    const editor = spawn(program, [...args, path], { env, stdio: [0, 2, 2] });
    using _abortListener = addAbortListener(signal, () => editor.kill());
    const [exitCode, signalName] = await once(editor, 'exit');
    if (exitCode !== 0) throw new Error(`${program} exited with ${signalName ?? `code ${exitCode}`}`);
    const editedText = decodeText(await readBytes(path, MAX_DRAFT_BYTES));
    if (editedText === undefined) throw new Error('the saved file is not UTF-8 text');
    removeDirectory();
    return editedText.replace(/\n$/, '');
  } catch (error) {
    const isModified =
      (tryOrUndefined(() => readFileSync(path, 'utf8')) ?? initialContent) !== initialContent;
    // A terminated editor keeps unsaved edits in a recovery file next to the draft.
    const hasChanges = isModified || (tryOrUndefined(() => readdirSync(directory).length) ?? 0) > 1;
    if (!hasChanges) removeDirectory();
    const cause = getErrorMessage(error).replace(/\.$/, '');
    throw new UsageError(
      `the draft is unchanged: ${cause}.${hasChanges ? ` Your edits are in ${isModified ? path : directory}` : ''}`,
    );
  }
}
