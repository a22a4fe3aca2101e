import { createHash } from 'node:crypto';
import { globSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { type BuildOptions, build } from 'rolldown';
import { renderBinEntry, renderLibraryEntry } from './entries.js';
import { renderNotices } from './notices.js';

const createBundleOptions = (
  input: Record<string, string>,
  output?: BuildOptions['output'],
): BuildOptions => ({
  input,
  platform: 'node',
  transform: { target: 'node26' },
  output: { dir: 'dist', comments: false, ...output },
});

/** dsh loads a plugin from one file, which can import only `node:*`. dsh 0.2 embeds Node 24. */
const createPluginOptions = (name: string): BuildOptions => ({
  ...createBundleOptions(
    { [name]: `src/${name}/index.ts` },
    { entryFileNames: '[name].mjs', codeSplitting: false },
  ),
  transform: { target: 'node24' },
});

const libraryOptions = createBundleOptions({
  'claw-probe': 'scripts/claw-probe.ts',
  'claw-processes': 'scripts/claw-processes.ts',
  library: 'src/index.ts',
  mapper: 'src/mapper/index.ts',
  transport: 'src/transport/index.ts',
});

/**
 * CommonJS starts faster: Node reads it without the thread pool, and initializes only the built-in modules that are
 * used.
 */
const cliOptions = createBundleOptions(
  { main: 'src/cli/main.ts' },
  {
    dir: 'dist/cli',
    format: 'cjs',
    entryFileNames: '[name].cjs',
    chunkFileNames: '[name]-[hash].cjs',
    // Prevents an event loop iteration between spawning dsh and loading the module that reads its output.
    dynamicImportInCjs: false,
    // Each file takes about 0.4 ms to load, so `acp` starts from two chunks: one before and one after it has a host.
    codeSplitting: {
      groups: [
        { name: 'start', test: /src.(cli.(commands.acp|process)|daemon.connect)\.ts$/, priority: 1 },
        { name: 'client', test: /src.(acp.(agent|configured-host)|daemon.client)\.ts$/ },
      ],
    },
    // Stack traces keep their function names.
    minify: { mangle: false },
  },
);

rmSync('dist', { recursive: true, force: true });
const results = await build([
  createPluginOptions('plugin'),
  createPluginOptions('claw'),
  libraryOptions,
  cliOptions,
]);
const chunks = results.flatMap(({ output }) => output).filter((file) => file.type === 'chunk');
const exportNames = chunks.flatMap((chunk) => (chunk.fileName === 'library.js' ? chunk.exports : []));
writeFileSync('dist/cli.js', renderBinEntry('./cli/main.cjs'), { mode: 0o755 });
writeFileSync('dist/index.js', renderLibraryEntry('./library.js', exportNames));
writeFileSync('dist/THIRD-PARTY-NOTICES.txt', renderNotices(chunks.flatMap((chunk) => chunk.moduleIds)));

// A daemon copies these files, and runs from the copy. See src/daemon/build-copy.ts.
const files = globSync(['package.json', 'dist/cli.js', 'dist/cli/*', 'dist/*.mjs', 'skills/**'])
  .filter((path) => statSync(path).isFile())
  .map((path) => path.replaceAll('\\', '/'))
  .sort();
const buildHash = createHash('sha256');
for (const path of files) buildHash.update(`\0${path}\0`).update(readFileSync(path));
writeFileSync('dist/build.json', JSON.stringify({ id: buildHash.digest('hex').slice(0, 16), files }));
