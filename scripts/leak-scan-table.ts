import type { ProcessRow } from '../src/os/process-table.js';
import { getProcessVariable, type ProcessSnapshot, TREE_VARIABLE } from '../src/os/process-tree.js';

/** Identifies one test run. Every process that the run starts inherits it. */
export const RUN_VARIABLE = 'HNX_TEST_RUN';

// dsh is a shim, a script under node_modules/@deepseek-ai/dsh, or the executable of the PyPI wheel.
const DSH_PATTERN = /(^|[\s"/\\])(dsh|deepseek-harness)\b/;
const ACP_PROFILE_PATTERN = /\s"?--profile"?[\s=]"?acp"?(\s|$)/;

const isDshAcp = ({ command }: ProcessRow): boolean =>
  DSH_PATTERN.test(command) && ACP_PROFILE_PATTERN.test(command);

/** Returns the process `pid`, unless it started after `child`, which means that the pid was reused. */
function findOlderProcess(snapshot: ProcessSnapshot, pid: number, child: ProcessRow): ProcessRow | undefined {
  const row = snapshot.byPid.get(pid);
  return row && row.startedAt <= child.startedAt ? row : undefined;
}

function isOrphan(snapshot: ProcessSnapshot, row: ProcessRow): boolean {
  const treeMarker = getProcessVariable(row, TREE_VARIABLE)?.split(',').at(-1);
  if (treeMarker) return !findOlderProcess(snapshot, Number.parseInt(treeMarker, 10), row);
  const parent = findOlderProcess(snapshot, row.parent, row);
  if (parent && isDshAcp(parent)) return isOrphan(snapshot, parent);
  return !parent || parent.pid === 1 || /systemd --user/.test(parent.command);
}

/** Returns each `dsh --profile acp` whose owner process has exited, whether or not the owner was hnx-tap. */
export function findOrphanedAgents(snapshot: ProcessSnapshot): ProcessRow[] {
  return [...snapshot.byPid.values()].filter((row) => isDshAcp(row) && isOrphan(snapshot, row));
}

/**
 * Returns the leaked processes of a test run: any dsh, and any process that is not a direct child of the test runner.
 */
export function findRunLeaks(
  snapshot: ProcessSnapshot,
  run: { id: string; startedAt: number },
): ProcessRow[] {
  return [...snapshot.byPid.values()].filter((row) => {
    // Windows does not expose process environments, but the overlay's path contains the test's home directory.
    if (process.platform === 'win32') {
      return isDshAcp(row) && row.startedAt >= run.startedAt && row.command.includes('hnx-test-');
    }
    if (getProcessVariable(row, RUN_VARIABLE) !== run.id) return false;
    // The test runner's workers are still running, and are its direct children.
    return isDshAcp(row) || row.parent !== process.pid;
  });
}
