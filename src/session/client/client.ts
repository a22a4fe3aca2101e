import type { LaunchConfig } from '../../dsh/launch-config.js';
import type { DshProcess, DshSubscriber } from '../../dsh/process/dsh-process.js';
import type { DshLease } from '../host/dsh-provider.js';

/** The interface through which sessions use a client. */
export interface Client extends DshSubscriber {
  /** Undefined for a client that can only attach. */
  readonly launch: LaunchConfig | undefined;
  /** True for an editor, which may be restarting: its sessions and running prompts continue for a grace period. */
  readonly canReconnect: boolean;
  /** True if a daemon in another process holds the session. dsh has no lock on a session that is unloaded there. */
  isInDaemon?(sessionId: string): Promise<boolean>;
  /** Leases a booted dsh process for a session that this client opens. */
  acquireLease(): Promise<DshLease>;
  /** Forwards the stderr and the unknown messages of `dsh` to the client. */
  subscribeToDsh(dsh: DshProcess): void;
  /** Warns the client if `sessionLaunch` differs from its own `launch`. */
  warnIfLaunchDiffers(sessionLaunch: LaunchConfig): void;
  handleUnsubscribe(sessionId: string): void;
}
