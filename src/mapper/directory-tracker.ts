import type { KnownEvent } from './log-data.js';

const DIRECTORY_SECTION = 'working-directory:current';
const JSON_STRING = /"(?:[^"\\]|\\.)*"/;

/** Tracks the directory against which dsh resolves a session's relative paths. */
export class DirectoryTracker {
  #hasLegacyChange = false;

  /** Returns the directory that applies from `event` on, or `undefined` if `event` does not set one. */
  readDirectory({ type, data }: KnownEvent): string | undefined {
    if (type === 'working-directory/change' || type === 'workspace-root/change') {
      if (typeof data.cwd !== 'string') throw new TypeError(`${type} has no cwd`);
      this.#hasLegacyChange ||= type === 'working-directory/change';
      return data.cwd;
    }
    if (type !== 'user/message' || !this.#hasLegacyChange || data.source?.kind !== 'runtime-context')
      return undefined;
    // On resume, dsh 0.2 keeps a `working-directory/change`, and 0.4 ignores it without logging a row. Both log the
    // runtime context whenever it changes, and it quotes the current directory.
    const section = data.source.sections?.find(({ name }) => name === DIRECTORY_SECTION);
    const [quotedPath] = JSON_STRING.exec(section?.text ?? '') ?? [];
    return quotedPath && JSON.parse(quotedPath);
  }
}
