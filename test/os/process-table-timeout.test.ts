import { expect, it, onTestFinished, vi } from 'vitest';
import { spawnOwnedProcess } from '../../src/os/owned-process.js';
import { getProcessTable } from '../../src/os/process-table.js';
import { createHomeWithRunDirectory, IDLE_SCRIPT, isRunning, toNodeCommand } from '../support/processes.js';

// This test has its own file, because a read that never completes blocks every later read in the process.
it('terminates a process and keeps its record if reading the process table never completes', async () => {
  vi.spyOn(getProcessTable(), 'read').mockReturnValue(new Promise(() => {}));
  const { env, project, runDir, listRunFiles } = createHomeWithRunDirectory();
  const { pid = 0, terminate } = spawnOwnedProcess({
    argv: toNodeCommand(IDLE_SCRIPT),
    cwd: project,
    env,
    runDir,
    graceMs: 100,
  });
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  // The fake clock runs faster once the process has exited, when only timeouts remain.
  const clockTimer = setInterval(() => vi.advanceTimersByTime(isRunning(pid) ? 50 : 1000), 10);
  onTestFinished(() => {
    clearInterval(clockTimer);
    vi.useRealTimers();
  });
  await terminate();
  expect(isRunning(pid)).toBe(false);
  expect(listRunFiles()).toEqual([expect.stringMatching(/\.proc$/)]);
});
