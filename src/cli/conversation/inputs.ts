/** Reads stdin and the files and rules given by flags, so that invalid input fails before dsh starts. */

import { fileURLToPath } from 'node:url';
import type { PromptBlock } from '../../session/api.js';
import type { AnswerSchema } from '../../session/client/answer-schema.js';
import { MAX_LINE_CHARS } from '../../transport/json-lines.js';
import { INVALID_PARAMS, RpcError } from '../../transport/json-rpc.js';
import { getErrorMessage, UsageError } from '../exit.js';
import { createFileError, decodeText, MIB, readJson, readStream } from '../files.js';
import { printWarning } from '../process.js';
import type { Invocation } from './invocation.js';
import type { TerminalOptions } from './options.js';

const STDIN_WARNING_DELAY_MS = 1000;

export interface Inputs {
  files: PromptBlock[];
  schema?: AnswerSchema;
  mcpServers?: object[];
}

/** Reads stdin to EOF and normalizes its line endings. Returns an empty string if stdin is a terminal. */
export async function readPipedText(invocation: Invocation): Promise<string> {
  if (process.stdin.isTTY) return '';
  using _timeout = invocation.startTimeout('waiting for the end of stdin');
  using _warningTimer = setTimeout(
    printWarning,
    STDIN_WARNING_DELAY_MS,
    'waiting for the end of stdin. If it contains no prompt, close it or add </dev/null.',
  );
  const bytes = await readStream(process.stdin, MAX_LINE_CHARS);
  if (!bytes)
    throw new UsageError(
      `stdin exceeds the limit of ${MAX_LINE_CHARS / MIB} MiB. Put the file's path in the prompt instead.`,
    );
  const text = decodeText(bytes);
  if (text === undefined)
    throw new UsageError(
      "stdin is not UTF-8 text. Convert it to UTF-8, or put the file's path in the prompt.",
    );
  return text.trimEnd();
}

async function validateRules(rules: string[], cwd: string): Promise<void> {
  const { parseRule } = await import('../../session/approvals/rules/rule.js');
  try {
    for (const rule of rules) parseRule(rule, cwd);
  } catch (error) {
    throw new UsageError(`--allow ${getErrorMessage(error)}`);
  }
}

/** Each flag's module is loaded only if the flag is set. File paths are relative to `process.cwd()`, not to --cwd. */
export async function readInputs(invocation: Invocation, options: TerminalOptions): Promise<Inputs> {
  const { file, schema, mcpConfig, allow, cwd = '.' } = options;
  using _timeout = invocation.startTimeout('reading the files');
  const inputs: Inputs = { files: file ? await (await import('../attachments.js')).attachFiles(file) : [] };
  if (allow) await validateRules(allow, cwd);
  if (schema !== undefined)
    inputs.schema = await readJson(
      schema,
      async (value) => new (await import('../../session/client/answer-schema.js')).AnswerSchema(value),
    );
  for (const path of mcpConfig ?? []) {
    const servers = await readJson(path, (await import('../../config/mcp-servers.js')).parseMcpServers);
    inputs.mcpServers = [...(inputs.mcpServers ?? []), ...servers];
  }
  return inputs;
}

/**
 * Adds the image paths to `error`. dsh decodes images before the model request, and does not name the one it
 * rejects.
 */
export function toImageError(error: unknown, content: PromptBlock[]): unknown {
  const paths = content.flatMap(({ type, uri }) => (type === 'image' ? fileURLToPath(String(uri)) : []));
  if (paths.length === 0 || !(error instanceof RpcError) || error.code !== INVALID_PARAMS) return error;
  const cause = getErrorMessage(error).replace(/^Invalid params: /, '');
  return createFileError(
    paths.join(' or '),
    /not advertised|not declare image/.test(cause)
      ? "the session's model does not accept images. Choose one that does, such as deepseek-flash on dsh 0.2"
      : cause,
  );
}
