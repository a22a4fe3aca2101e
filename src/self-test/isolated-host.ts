import { SILENT_LISTENER } from '../daemon/connect.js';
import type { LaunchConfig } from '../dsh/launch-config.js';
import { prespawnDsh } from '../dsh/process/prespawn.js';
import type { Trace } from '../dsh/trace.js';
import { PrivateHost } from '../session/host/local-host.js';
import { getDshHome } from '../session-log/locate.js';
import { PLACEHOLDER_KEY_VARIABLE } from './isolation.js';

/** A host with its own dsh, which can verify that this dsh uses the temporary home and the scripted model. */
export class IsolatedHost extends PrivateHost {
  constructor(
    private readonly launch: LaunchConfig,
    trace?: Trace,
  ) {
    super(prespawnDsh(launch), SILENT_LISTENER, { trace });
  }

  /** Boots dsh. A wrapper script can replace DSH_HOME, and with it the provider settings and the stored keys. */
  async verifyIsolation(): Promise<void> {
    await this.start();
    using lease = await this.registry.dshProvider.acquireLease(this.launch);
    const { dsh } = lease;
    await dsh.warmUp();
    const tapState = dsh.controlSocket.state;
    if (tapState.kind !== 'up') throw new Error(`the tap is not connected: ${tapState.cause}`);
    const actualHome = getDshHome(await dsh.controlSocket.request('home'));
    if (actualHome !== getDshHome(this.launch.env))
      throw new Error(
        `dsh uses DSH_HOME=${actualHome} instead of the temporary one, so no prompt was sent.\nPass dsh's own executable with --dsh <path>, not a wrapper that sets DSH_HOME.`,
      );
    // A patch can replace the provider's row with one that has another id, which our own patch does not configure.
    const { keys } = await this.authStatus();
    const usesScriptedModel = keys.some(
      ({ isDefault, name }) => isDefault && name === PLACEHOLDER_KEY_VARIABLE,
    );
    if (!usesScriptedModel)
      throw new Error(
        "dsh's default provider is not the scripted model, so no prompt was sent.\nRemove any --patch that replaces the llm-deepseek row. If there is none, upgrade hnx-tap.",
      );
  }
}
