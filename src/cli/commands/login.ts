import { createInterface } from 'node:readline';
import type { LaunchOptions } from '../../dsh/launch-config.js';
import { normalizeApiKey } from '../../dsh/process/api-keys.js';
import type { AuthStatus } from '../../session/api.js';
import { runHostCommand } from '../conversation/host-command.js';
import { EXIT, getErrorMessage, UsageError } from '../exit.js';
import { decodeText, readStream } from '../files.js';

export type KeyCommandOptions = LaunchOptions & { provider?: string };

const MAX_PIPED_BYTES = 64 * 1024;

/** Resolves with `undefined` after Ctrl-C or Ctrl-D. */
function promptForKey(provider: string | undefined): Promise<string | undefined> {
  // Without an `output` stream, readline edits the line but does not echo it.
  const reader = createInterface({ input: process.stdin, terminal: true, historySize: 0 });
  process.stderr.write(`API key${provider ? ` for ${provider}` : ''} (input is hidden): `);
  return new Promise<string | undefined>((resolve) =>
    reader.once('line', resolve).once('close', () => resolve(undefined)),
  ).finally(() => {
    reader.close();
    process.stderr.write('\n');
  });
}

async function readPipedKey(): Promise<string> {
  const bytes = await readStream(process.stdin, MAX_PIPED_BYTES);
  if (!bytes) throw new UsageError(`invalid API key: stdin exceeds ${MAX_PIPED_BYTES} bytes.`);
  // `normalizeApiKey` rejects binary input.
  return decodeText(bytes) ?? bytes.toString();
}

export const findProviderKey = (
  { keys }: AuthStatus,
  provider: string | undefined,
): AuthStatus['keys'][number] | undefined =>
  keys.find((key) => (provider === undefined ? key.isDefault : key.provider === provider));

/** `hnx-tap login`. Boots a private dsh, so that no other process receives the key. */
export async function runLoginCommand(
  { provider, ...options }: KeyCommandOptions,
  extraArguments: string[] = [],
): Promise<number> {
  if (extraArguments.length > 0)
    throw new UsageError(
      'login takes no argument, because other users can read the command line. Type the key at the prompt, or pipe it to stdin.',
    );
  const key = await (process.stdin.isTTY ? promptForKey(provider) : readPipedKey());
  if (key === undefined) return EXIT.cancelled;
  try {
    normalizeApiKey(key);
  } catch (error) {
    throw new UsageError(getErrorMessage(error));
  }
  return runHostCommand(options, 'never', async (host) => {
    const stored = findProviderKey(await host.setKey(key, provider), provider);
    return `Stored the key for ${stored?.provider} in ${stored?.place}.`;
  });
}
