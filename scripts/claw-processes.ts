/** Matches the sessions that a running `dsh --profile web` reports to the local processes. Terminates no process. */
import { randomUUID } from 'node:crypto';
import { program } from 'commander';
import { type Connection, LIFECYCLE_CHANNEL } from '../src/claw/client/connection.js';
import { getErrorMessage } from '../src/claw/errors.js';
import { getProcessTable } from '../src/os/process-table.js';

type LifecycleReport = { sessions: ReturnType<Connection['getStatus']>[] };

async function fetchReport(address: string): Promise<LifecycleReport> {
  // From dsh 0.1.5, the printed address contains a token, which dsh exchanges for a cookie.
  const page = await fetch(address, { redirect: 'manual', signal: AbortSignal.timeout(10_000) });
  const cookie = page.headers
    .getSetCookie()
    .map((header) => header.split(';')[0])
    .join('; ');
  const response = await fetch(new URL(`${LIFECYCLE_CHANNEL}/status`, address), {
    method: 'POST',
    headers: { 'content-type': 'application/json', cookie },
    body: JSON.stringify({ type: 'client-request', rpcId: randomUUID(), method: 'status', payload: {} }),
    signal: AbortSignal.timeout(10_000),
  });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const { result } = (await response.json()) as { result: { value?: LifecycleReport; error?: Error } };
  if (!result.value) throw new Error(result.error?.message);
  return result.value;
}

program
  .name('claw-processes')
  .description("Lists claw's session processes, and which of them a dsh owns. Changes nothing.")
  .argument('[address]', 'the address that `dsh --profile web` printed, with its token')
  .action(async (address?: string) => {
    const report = !address
      ? undefined
      : await fetchReport(address).catch((error: unknown) =>
          program.error(
            `Cannot read the lifecycle report: ${getErrorMessage(error)}.\nPass the complete address that dsh printed, and check that its profile has the plugin.`,
          ),
        );
    const processes = (await getProcessTable().read())
      .filter(({ command }) => /session\W+open\W.*--host\W+dsh\W*$/.test(command))
      .map(({ pid, parent, startedAt, command }) => ({
        pid,
        parent,
        startedAt: new Date(startedAt),
        command,
      }));
    const sessions = (report?.sessions ?? []).map((session) => ({
      ...session,
      processes: processes.filter(({ command }) => command.includes(session.sessionId)),
    }));
    const unmatched = processes.filter((row) => !sessions.some((session) => session.processes.includes(row)));
    console.log(JSON.stringify({ sessions, unmatched }, null, 2));
  });

await program.parseAsync();
