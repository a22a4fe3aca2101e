import { findLeaks, fixLeaks, type Leak } from '../../os/leaks.js';
import { openRunDir } from '../../os/run-dir.js';
import { writeAndFlush } from '../process.js';
import { toJsonLine, toSingleLine } from '../terminal/text.js';

const COMMAND_WIDTH = 160;

const LEAK_LABELS = {
  socket: 'socket',
  address: 'address file',
  ticket: 'ticket',
  ledger: 'process record',
  claim: 'daemon discovery file',
};

function describeLeak(leak: Leak): string {
  if (leak.kind !== 'orphan')
    return `${leak.damaged ? 'damaged' : 'stale'} ${LEAK_LABELS[leak.kind]} ${leak.path}`;
  // The model controls this command line, so it can contain terminal control characters.
  return `orphan ${leak.pid}: ${toSingleLine(leak.command).slice(0, COMMAND_WIDTH)}`;
}

function formatReport(fixed: Leak[], remaining: (Leak & { reason?: string })[]): string {
  const lines = [
    ...fixed.map((leak) => `${leak.kind === 'orphan' ? 'terminated' : 'removed'} ${describeLeak(leak)}`),
    ...remaining.map((leak) => describeLeak(leak) + (leak.reason ? ` (${leak.reason})` : '')),
  ];
  if (remaining.length === 0) lines.push('No leaks found.');
  else if (remaining.some(({ reason }) => !reason)) lines.push('Run `hnx-tap leaks --fix` to clean them up.');
  return lines.join('\n');
}

/** `hnx-tap leaks`. Resolves with exit code 1 if any leak remains. */
export async function runLeaksCommand({ json, fix }: { json?: boolean; fix?: boolean }): Promise<number> {
  const runDir = openRunDir();
  const { fixed, remaining } = fix
    ? await fixLeaks(runDir)
    : { fixed: [], remaining: await findLeaks(runDir) };
  const text = json ? toJsonLine({ leaks: remaining, fixed }) : `${formatReport(fixed, remaining)}\n`;
  await writeAndFlush(process.stdout, text);
  return remaining.length === 0 ? 0 : 1;
}
