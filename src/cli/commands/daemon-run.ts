import { getInstallDirectory, switchToOwnCopy } from '../../daemon/build-copy.js';
import { acquireDaemonLock } from '../../daemon/election.js';
import { readDaemonLimits } from '../../daemon/limits.js';
import { resolveProcessLaunch } from '../../daemon/process-launch.js';
import { BACKGROUND_VARIABLE } from '../../daemon/start.js';
import { createLaunchConfig, type LaunchOptions } from '../../dsh/launch-config.js';
import { prespawnDsh } from '../../dsh/process/prespawn.js';
import { onTerminationSignal, printWarning } from '../process.js';

/** `hnx-tap daemon run`. Spawns dsh before it loads the server, and resolves when the daemon has stopped. */
export async function runDaemon(options: LaunchOptions): Promise<void> {
  await switchToOwnCopy(process.env);
  const { [BACKGROUND_VARIABLE]: backgroundOptions, ...env } = process.env;
  const launch = createLaunchConfig({
    ...(backgroundOptions ? JSON.parse(backgroundOptions) : options),
    env,
  });
  const limits = readDaemonLimits(env);
  using cleanup = new DisposableStack();
  const discoveryFile = await acquireDaemonLock(env);
  cleanup.defer(discoveryFile.release);
  const prespawnedDsh = prespawnDsh(resolveProcessLaunch(launch));
  // The pool reports a spawn error.
  await prespawnedDsh.spawned.catch(() => {});
  const { Daemon } = await import('../../daemon/server.js');
  const daemon = new Daemon(env, discoveryFile, limits, {
    isPersistent: !backgroundOptions,
    installDirectory: getInstallDirectory(),
  });
  daemon.pool.addProcess(prespawnedDsh);
  process.on('uncaughtExceptionMonitor', (error) => daemon.log.writeError('uncaught exception', error));
  // An error in one client's request must not terminate every session.
  process.on('unhandledRejection', (error) => daemon.log.writeError('unhandled rejection', error));
  onTerminationSignal(() => void daemon.stop());
  printWarning(`the daemon is running (pid ${process.pid}). Its log is ${daemon.log.path}.`);
  if (!backgroundOptions)
    void daemon.pool.warmUp(launch).then((cause) => cause && printWarning(`no spare dsh is ready: ${cause}`));
  await daemon.stopped;
}
