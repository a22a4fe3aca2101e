/** Preloaded into hnx-tap with `--expose-gc --import`. On SIGUSR2 it writes the process's resource usage to stderr. */

export interface Usage {
  cpuMs: number;
  /** Heap and external memory after a full garbage collection. */
  liveMegabytes: number;
  rssMegabytes: number;
}

process.on('SIGUSR2', () => {
  const { user, system } = process.cpuUsage();
  const rss = process.memoryUsage.rss();
  global.gc?.();
  const { heapUsed, external } = process.memoryUsage();
  const usage: Usage = {
    cpuMs: (user + system) / 1000,
    liveMegabytes: (heapUsed + external) / 1e6,
    rssMegabytes: rss / 1e6,
  };
  process.stderr.write(`usage ${JSON.stringify(usage)}\n`);
});
