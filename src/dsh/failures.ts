/** Creates the errors that clients get when dsh fails, each with a cause, a remedy and the end of dsh's stderr. */
import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import type { ProcessExit } from '../os/owned-process.js';
import { describeWriteFailure, hnxHome } from '../os/run-dir.js';
import { INTERNAL_ERROR, NOT_FOUND, RpcError, type RpcErrorBody } from '../transport/json-rpc.js';
import type { DshSettings } from './launch-config.js';
import { FULL_ACP_DSH_VERSION, KEY_PRECEDENCE_NOTE, NO_ACP_PROFILE_PATTERN } from './versions.js';

export type FailureCause =
  | 'dsh-missing'
  | 'home-unwritable'
  | 'no-acp-profile'
  | 'no-api-key'
  | 'dsh-exited'
  | 'session-held'
  | 'bad-api-key'
  | 'no-balance'
  | 'rate-limit'
  | 'context-full'
  | 'provider-unreachable';

/** Each `pattern` is tested against the provider's error message and HTTP status. The first match applies. */
const PROVIDER_FAILURES: { cause: FailureCause; pattern: RegExp; summary: string; remedy: string }[] = [
  {
    cause: 'context-full',
    pattern: /context[\s_-](length|window)|(prompt|input) is too (long|large)/i,
    summary: "the conversation exceeds the model's context window",
    remedy: 'Run /compact, shorten the prompt, or start a new session.',
  },
  {
    cause: 'no-balance',
    pattern: /\b402\b|insufficient[\s_-](balance|quota|credit)|quota.*(exceeded|exhausted)|exceeded.*quota/i,
    summary: 'the account has no balance left',
    remedy: 'Add credit at the provider (DeepSeek: platform.deepseek.com), and send the prompt again.',
  },
  {
    cause: 'bad-api-key',
    pattern:
      /\b40[13]\b|authentication|unauthorized|(invalid|incorrect).*api[\s_-]?key|api[\s_-]?key.*invalid/i,
    summary: 'the provider rejected the API key',
    remedy: `Replace the key with \`hnx-tap login\`. ${KEY_PRECEDENCE_NOTE}`,
  },
  {
    cause: 'rate-limit',
    pattern: /\b429\b|rate[\s_-]?limit|too many requests|too (frequent|quickly)/i,
    summary: 'the provider is limiting the rate of requests',
    remedy: 'Wait a minute, and send the prompt again.',
  },
  {
    cause: 'provider-unreachable',
    pattern:
      /transport failed|(request to|stream from) \S+ failed|idle timeout|fetch failed|connection error|\bE(CONN|NOTFOUND|TIMEDOUT)/i,
    summary: 'the provider cannot be reached',
    remedy: 'Check the network, any proxy and DEEPSEEK_BASE_URL, and send the prompt again.',
  },
  {
    cause: 'provider-unreachable',
    pattern: /\b50[0234]\b|overloaded|server is busy|service unavailable/i,
    summary: 'the provider is failing or overloaded',
    remedy: 'Wait a minute, and send the prompt again.',
  },
];

const INSTALL_REMEDY = 'Install it with `npm install -g @deepseek-ai/dsh`, or pass --dsh <path>.';

function createFailure(
  cause: FailureCause,
  summary: string,
  remedy: string,
  stderr = '',
  code = INTERNAL_ERROR,
): RpcErrorBody {
  const stderrSuffix = stderr.trim() && `\nThe end of dsh's stderr:\n${stderr.trim()}`;
  return {
    code,
    message: `hnx-tap: ${summary}\n${remedy}${stderrSuffix}`,
    data: { hnx: { cause, remedy, stderr } },
  };
}

/** ACP's error code for missing authentication. */
const AUTH_REQUIRED = -32000;
const LOGIN_REMEDY =
  'Run `hnx-tap login`, or set the key (DEEPSEEK_API_KEY) in the environment that starts hnx-tap.';

export const NO_API_KEY_ERROR: RpcErrorBody = createFailure(
  'no-api-key',
  'dsh has no API key.',
  LOGIN_REMEDY,
  '',
  AUTH_REQUIRED,
);

export const createSessionNotFoundError = (
  sessionId: string,
  remedy = '`hnx-tap sessions` lists the ids.',
): RpcError =>
  new RpcError(NOT_FOUND, `hnx-tap: there is no session ${JSON.stringify(sessionId)}. ${remedy}`, {
    sessionId,
  });

export const getFailureCause = (error: { data?: unknown } | undefined): FailureCause | undefined =>
  (error?.data as { hnx?: { cause: FailureCause } } | undefined)?.hnx?.cause;

/** dsh puts the detail of some errors in `message`, and of others in `data`. */
export const matchesError = (error: RpcErrorBody | undefined, pattern: RegExp): boolean =>
  error !== undefined && pattern.test(`${error.message} ${JSON.stringify(error.data)}`);

export function createExitFailure(
  { code, signal, error }: ProcessExit,
  { command, cwd, env }: DshSettings,
  stderr: string,
): RpcErrorBody {
  const [program = ''] = command;
  // dsh was spawned, but its process record could not be written.
  if (error?.syscall === 'open' || error?.syscall === 'write')
    return createFailure(
      'home-unwritable',
      ...describeWriteFailure(error.path ? dirname(error.path) : hnxHome(env), error),
    );
  if (error && !existsSync(cwd)) {
    return createFailure(
      'dsh-missing',
      `cannot start dsh: the working directory ${cwd} does not exist.`,
      'Start it in an existing directory.',
    );
  }
  if (error) {
    const problem = /[\\/]/.test(program) ? 'does not exist' : 'is not on PATH';
    const reason = error.code === 'ENOENT' ? `"${program}" ${problem}` : error.message;
    return createFailure('dsh-missing', `cannot start dsh: ${reason}.`, INSTALL_REMEDY);
  }
  if (NO_ACP_PROFILE_PATTERN.test(stderr)) {
    const remedy = `dsh ${FULL_ACP_DSH_VERSION} and later have one: upgrade with \`npm install -g @deepseek-ai/dsh\`.`;
    return createFailure('no-acp-profile', 'this dsh has no "acp" profile.', remedy, stderr);
  }
  const exitDescription = signal ? `was terminated by ${signal}` : `exited with code ${code}`;
  const remedy = 'Start it again; the conversation is in its log. If this repeats, run `hnx-tap doctor`.';
  return createFailure('dsh-exited', `dsh ${exitDescription}.`, remedy, stderr);
}

export const formatUnreadableRowWarning = (sessionId: string, { type }: { type: string }): string =>
  `the log of session ${sessionId} has ${JSON.stringify(type)} rows of an unknown shape, which are not shown. Upgrade hnx-tap.`;

/** Appends the details that dsh puts in `data` to `message`, because few clients display `data`. */
export function getDetailedMessage({ message, data }: RpcErrorBody): string {
  const details = (data as { details?: unknown } | undefined)?.details ?? data;
  if (typeof details === 'string') return message.includes(details) ? message : `${message}: ${details}`;
  // dsh's own messages are specific. These two come from the JSON-RPC library and name no cause.
  const isGeneric = /^(Internal error|Invalid params)$/.test(message);
  return isGeneric && details && Object.keys(details).length > 0
    ? `${message}: ${JSON.stringify(details)}`
    : message;
}

/** Adds the cause and the remedy if `providerMessage` matches one of `PROVIDER_FAILURES`. */
function addProviderRemedy(error: RpcErrorBody, providerMessage: string | undefined): RpcErrorBody {
  const failure = providerMessage && PROVIDER_FAILURES.find(({ pattern }) => pattern.test(providerMessage));
  if (!failure) return error;
  return createFailure(
    failure.cause,
    `${failure.summary} (${providerMessage}).`,
    failure.remedy,
    '',
    error.code,
  );
}

/** `text` is the `error` of a `turn_end` event. */
export function createTurnFailure(text: string): RpcErrorBody {
  const error = { code: INTERNAL_ERROR, message: `the turn failed: ${text}` };
  return findDshFailure(error) ?? addProviderRemedy(error, text);
}

/** Recognizes the errors of dsh itself that have a remedy. */
function findDshFailure(error: RpcErrorBody): RpcErrorBody | undefined {
  if (matchesError(error, /no (API key|credential) for provider|MISSING_CREDENTIAL/i)) {
    const [, provider] = /provider route \\?"([^"\\]+)/.exec(getDetailedMessage(error)) ?? [];
    if (!provider || provider === 'deepseek-official') return NO_API_KEY_ERROR;
    const remedy = `Run \`hnx-tap login --provider ${provider}\`.`;
    return createFailure('no-api-key', `dsh has no API key for ${provider}.`, remedy, '', AUTH_REQUIRED);
  }
  if (matchesError(error, /already owned by an active write handle/)) {
    const remedy =
      'Close it there first. `hnx-tap sessions` lists the sessions that are open in a daemon, and `hnx-tap attach` attaches to one.';
    return createFailure(
      'session-held',
      'this session is open in another dsh process.',
      remedy,
      '',
      error.code,
    );
  }
  return undefined;
}

/** Adds the remedy to an `error` from dsh if one is known, and the details in `data` to its message. */
export function addRemedy(error: RpcErrorBody): RpcErrorBody {
  if (getFailureCause(error)) return error;
  const message = getDetailedMessage(error);
  const [, providerMessage] = /turn failed: (.*)/s.exec(message) ?? [];
  return findDshFailure(error) ?? addProviderRemedy({ ...error, message }, providerMessage);
}
