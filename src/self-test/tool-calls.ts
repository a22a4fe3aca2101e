/** The tool calls that the checks script, and queries on the model requests that follow them. */
import { readFileSync } from 'node:fs';
import { tryOrUndefined } from '../os/try.js';
import type { ModelRequest, Step } from './model/server.js';

/** Arguments that make a call in a read-only session request approval. */
export const ESCALATION_ARGUMENTS = { sandbox_permissions: 'workspace-write', justification: 'Self-test' };

export const createReadCall = (path: string): Step => ({ tool: 'read', args: { file_path: path } });

export const createWriteCall = (path: string, content = 'text\n', extraArguments = {}): Step => ({
  tool: 'write',
  args: { file_path: path, content, ...extraArguments },
});

export const createPatchCall = (patchLines: string[], extraArguments = {}): Step => ({
  tool: 'apply_patch',
  args: { input: ['*** Begin Patch', ...patchLines, '*** End Patch'].join('\n'), ...extraArguments },
});

/** A command that writes `path`. Its output has a marker that the command's own text does not have. */
export const createShellWriteCall = (path: string): Step => ({
  tool: process.platform === 'win32' ? 'pwsh' : 'bash',
  args: { command: `echo text > '${path}'; echo "executed-$((6*7))"`, description: 'Write a test file' },
});

export const includesText = (value: unknown, text: string): boolean => JSON.stringify(value).includes(text);

/** Throws unless the command of `createShellWriteCall` has run: a command that cannot start writes no file either. */
export function assertCommandExecuted(request: ModelRequest, context: string): void {
  if (includesText(request.messages, 'executed-42')) return;
  throw new Error(
    `the test command did not run ${context}, so the check is inconclusive.\nCheck that dsh can run commands. On Linux its sandbox may need bubblewrap.`,
  );
}

export const offersTool = ({ tools = [] }: ModelRequest, toolName: string): boolean =>
  (tools as { name?: string; function?: { name: string } }[]).some(
    (tool) => (tool.function ?? tool).name === toolName,
  );

/** Returns `undefined` if there is no file at `path`. */
export const readFileText = (path: string): string | undefined =>
  tryOrUndefined(() => readFileSync(path, 'utf8'));
