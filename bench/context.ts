/** The resources that all measures use: dsh, the peers, the scripted model and temporary home directories. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { cacheDirectory, type InstalledDsh, installDsh, installLocked } from '../fixtures/dsh/install.js';
import { createHome, type Home, type HomeOptions } from '../fixtures/home.js';
import { type ScriptedModel, startModel } from '../src/self-test/model/server.js';
import { options } from './options.js';
import { type Results, type Row, runInterleaved } from './report.js';

export interface BenchContext {
  /** rc.8, the only dsh on which both peers stream. */
  dsh: InstalledDsh;
  model: ScriptedModel;
  /** The directory of harness-nexus's daemon modules. */
  nexus: string;
  openma: string;
  /** The tarball of dsh 0.1.5 that openma ships. */
  openmaRuntime: string;
  isTiny: boolean;
  selectSize(fullSize: number, tinySize: number): number;
  getRoundCount(defaultCount: number): number;
  /** Samples `variants` in interleaved rounds. With --tiny, only `tinyVariants` run, because most variants boot a dsh. */
  collectSamples<Variant extends string, Sample>(
    defaultRoundCount: number,
    variants: readonly Variant[],
    takeSample: (variant: Variant) => Promise<Sample>,
    tinyVariants?: readonly string[],
  ): Promise<Results<Variant, Sample>>;
  /** Creates a home directory that exists until `removeHomes` or `close`. */
  createHome(options?: HomeOptions): Home;
  /** Returns the bundle of a file in bench/programs. Bundling keeps the TypeScript loader out of the measurement. */
  getProgramPath(name: string): string;
  /** Has no effect with --tiny, where a concurrent measure still uses its home directories. */
  removeHomes(): void;
  close(): Promise<void>;
}

/** Returns `home` with the daemon enabled. */
export const withDaemon = (home: Home): Home => ({ ...home, env: { ...home.env, HNX_NO_DAEMON: '' } });

export type Measure = (context: BenchContext) => Promise<Row[]>;

/** Returns the path of `file` in the measured build. */
export const getBuildPath = (file: string): string => join(options.distDirectory, file);

export async function createBenchContext(): Promise<BenchContext> {
  const { isTiny, roundCount } = options;
  const dsh = await installDsh('rc8');
  const peerModules = join(
    await installLocked('bench-peers', new URL('peers/', import.meta.url)),
    'node_modules',
  );
  const programDirectory = mkdtempSync(join(tmpdir(), 'hnx-bench-'));
  await build({
    absWorkingDir: fileURLToPath(new URL('programs', import.meta.url)),
    entryPoints: ['*.ts'],
    outdir: programDirectory,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    platform: 'node',
    format: 'esm',
    banner: {
      js: "import { createRequire as __require } from 'node:module'; const require = __require(import.meta.url);",
    },
  });
  const model = await startModel();
  const homes: Home[] = [];

  const getRoundCount = (defaultCount: number): number => roundCount ?? (isTiny ? 1 : defaultCount);

  function removeHomes(): void {
    for (const home of homes.splice(0)) home.remove();
    model.requests.length = 0;
  }

  return {
    dsh,
    model,
    nexus: join(peerModules, '@harness-nexus/cli/dist/daemon'),
    openma: join(peerModules, '@openma/deepseek-harness-acp/dist/bin.js'),
    openmaRuntime: join(peerModules, '@openma/deepseek-harness-acp/vendor/dsh-runtime.tgz'),
    isTiny,
    selectSize: (fullSize, tinySize) => (isTiny ? tinySize : fullSize),
    getRoundCount,
    collectSamples: (defaultRoundCount, variants, takeSample, tinyVariants) =>
      runInterleaved(
        getRoundCount(defaultRoundCount),
        variants,
        takeSample,
        isTiny ? tinyVariants : undefined,
      ),
    createHome(homeOptions) {
      const home = createHome({ modelUrl: model.url, ...homeOptions });
      // An empty compile cache makes each boot of dsh a third slower.
      if (isTiny) home.env.NODE_COMPILE_CACHE = join(cacheDirectory, 'compile-cache');
      homes.push(home);
      return home;
    },
    getProgramPath: (name) => join(programDirectory, `${name}.mjs`),
    removeHomes: isTiny ? () => {} : removeHomes,
    async close() {
      removeHomes();
      rmSync(programDirectory, { recursive: true });
      await model.close();
    },
  };
}
