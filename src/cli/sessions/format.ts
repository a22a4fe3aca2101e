import { homedir } from 'node:os';
import { sep } from 'node:path';
import prettyMs from 'pretty-ms';
import { toSingleLine } from '../terminal/text.js';

export function formatAge(updatedAt: string | undefined): string {
  const ageMs = updatedAt ? Date.now() - Date.parse(updatedAt) : 0;
  return ageMs < 1000 ? 'now' : `${prettyMs(ageMs, { compact: true })} ago`;
}

export const abbreviateHome = (path: string): string =>
  (path + sep).startsWith(homedir() + sep) ? `~${path.slice(homedir().length)}` : path;

export const describeDamagedLog = ({ path }: { path: string }): string =>
  `${toSingleLine(path)} is damaged or cannot be read, so its session may be missing from the list.`;
