import { createWriteStream } from 'node:fs';
import { resolveLaunchOptions } from '../../config/resolve.js';
import { connectHost } from '../../daemon/connect.js';
import type { LaunchOptions } from '../../dsh/launch-config.js';
import { waitWithTimeout } from '../../os/async.js';
import { getDaemonPolicy } from '../daemon-policy.js';
import { onTerminationSignal, printWarning, waitForClose } from '../process.js';

// A client that has stopped reading must not keep this process alive.
const FLUSH_TIMEOUT_MS = 2000;

/** `hnx-tap acp`. Resolves with the exit code after dsh has exited or the daemon connection has closed. */
export async function runAcpCommand(options: LaunchOptions & { daemon?: boolean }): Promise<number> {
  const { promise: finished, resolve: finish } = Promise.withResolvers<number>();
  onTerminationSignal(finish);
  const connect = await connectHost(await resolveLaunchOptions(options), {
    daemon: getDaemonPolicy(options, 'start'),
    canReconnect: true,
  });
  const { AcpAgent } = await import('../../acp/agent.js');
  const { createConfiguredHost } = await import('../../acp/configured-host.js');
  // On Windows `process.stdout` blocks on a full pipe, which would also block dsh.
  const output = process.platform === 'win32' ? createWriteStream('', { fd: 1 }) : process.stdout;
  const agent = new AcpAgent((listener) => createConfiguredHost(connect(listener), printWarning), {
    input: process.stdin,
    output,
    trace: connect.trace,
    warn: printWarning,
    stderr: (text) => process.stderr.write(text),
    onFailure: () => finish(1),
  });
  process.stdin.on('end', () => finish(agent.hasFailed ? 1 : 0)).on('error', () => finish(1));
  output.on('error', () => finish(0));

  const exitCode = await finished;
  await waitForClose(agent.host.close());
  await waitWithTimeout(FLUSH_TIMEOUT_MS, agent.flush());
  return exitCode;
}
