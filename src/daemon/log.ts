import { appendFileSync, renameSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { hnxHome, openPrivateDirectory } from '../os/run-dir.js';

export const MAX_LOG_BYTES = 256 * 1024;

/** The daemon's event log, rotated between two files. Callers pass pids, ids and constants, never free text. */
export class DaemonLog {
  readonly path: string;

  constructor(env: NodeJS.ProcessEnv) {
    this.path = join(openPrivateDirectory(join(hnxHome(env), 'tap')), 'daemon.log');
  }

  /** Logs only the name and the stack frames of `error`, because its message can quote a conversation. */
  writeError(event: string, error: unknown): void {
    const { name, message = '', stack = '' } = error instanceof Error ? error : { name: typeof error };
    const frames = stack.slice(stack.indexOf(message) + message.length);
    this.write(event, { name, frames });
  }

  write(event: string, fields: Record<string, string | number | boolean | undefined> = {}): void {
    const line = `${JSON.stringify({ at: new Date(), what: event, ...fields })}\n`;
    try {
      const size = statSync(this.path, { throwIfNoEntry: false })?.size ?? 0;
      if (size + Buffer.byteLength(line) > MAX_LOG_BYTES) renameSync(this.path, `${this.path}.1`);
      appendFileSync(this.path, line, { mode: 0o600 });
    } catch {
      // A write failure, such as a full disk, must not affect the sessions.
    }
  }
}
