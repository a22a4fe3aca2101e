/** Parses and completes `@path` and `@"quoted path"` mentions. */

import { readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { tryStat } from '../../os/files.js';
import { tryOrUndefined } from '../../os/try.js';

const MENTION = /(?<=^|[\s(（，。：、])@(?:"([^"\n]{1,1000})"|([^\s，。：；！？、）]{1,1000}))/g;
const PARTIAL_MENTION = /(?<=^|[\s(（，。：、])@(?:"([^"\n]{0,1000})|([^\s"]{0,1000}))$/;

export const resolveMentionPath = (mention: string, cwd: string): string =>
  mention.startsWith('~/') ? join(homedir(), mention.slice(2)) : resolve(cwd, mention);

/** Returns the mentioned files, and the path-like mentions that do not exist. Directories are ignored. */
export function findMentions(message: string, cwd: string): { files: string[]; missing: string[] } {
  const [files, missing] = [new Set<string>(), new Set<string>()];
  for (const [, quoted, unquoted = ''] of message.matchAll(MENTION)) {
    const name = quoted ?? unquoted.replace(/[.,;:!?)]{1,4}$/, '');
    const path = [quoted ?? unquoted, name]
      .map((candidate) => resolveMentionPath(candidate, cwd))
      .find(tryStat);
    if (path && tryStat(path)?.isFile()) files.add(path);
    else if (!path && /[./]/.test(name)) missing.add(name);
  }
  return { files: [...files], missing: [...missing] };
}

/** Returns the mention that `findMentions` parses as `path`, or `undefined` if the syntax cannot express it. */
export function formatMention(path: string): string | undefined {
  if (/\p{Cc}/u.test(path)) return undefined;
  if (!/^"|[\s，。：；！？、）]/.test(path)) return `@${path}`;
  return path.includes('"') ? undefined : `@"${path}"`;
}

/** Returns the mention that ends at the cursor, and the path in it. */
export function findPartialMention(textBeforeCursor: string): { prefix: string; query: string } | undefined {
  const match = PARTIAL_MENTION.exec(textBeforeCursor.slice(-1100));
  return match ? { prefix: match[0], query: match[1] ?? match[2] ?? '' } : undefined;
}

/** Lists the entries that complete the last segment of `query`, ignored ones included. A directory ends with `/`. */
export function listDirectoryMatches(query: string, cwd: string): string[] {
  const directory = query.slice(0, query.lastIndexOf('/') + 1);
  const namePrefix = query.slice(directory.length);
  const entries =
    tryOrUndefined(() => readdirSync(resolveMentionPath(directory, cwd), { withFileTypes: true })) ?? [];
  return entries
    .filter(({ name }) => name.startsWith(namePrefix) && (namePrefix || !name.startsWith('.')))
    .map((entry) => {
      const path = directory + entry.name;
      const stats = entry.isSymbolicLink() ? tryStat(resolveMentionPath(path, cwd)) : entry;
      return stats?.isDirectory() ? `${path}/` : path;
    })
    .sort();
}
