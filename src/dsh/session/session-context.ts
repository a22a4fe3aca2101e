import type { Emit } from '../../mapper/events.js';
import type { SessionMapper } from '../../mapper/session-mapper.js';
import type { DshProcess } from '../process/dsh-process.js';
import type { TapConnection } from '../tap-connection.js';

/** The dependencies that a `DshSession` shares with its collaborators. */
export interface SessionContext {
  readonly id: string;
  readonly cwd: string;
  readonly dsh: DshProcess;
  readonly tap: TapConnection;
  readonly mapper: SessionMapper;
  readonly emit: Emit;
  /** Prints `message` to the client's stderr. The client drops duplicates. */
  readonly warn: (message: string) => void;
}
