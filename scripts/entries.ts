/**
 * Renders the entry files of the CLI and the library. Node parses all static imports before it runs a module, so these
 * files have no imports, use only old syntax, and load the rest after the version check.
 */
import manifest from '../package.json' with { type: 'json' };

// Before 26.10, node:zlib decodes only the first zstd frame of a session's log.
const MINIMUM_NODE_VERSION = manifest.engines.node.replace('>=', '');
const [MAJOR, MINOR] = MINIMUM_NODE_VERSION.split('.');
const MESSAGE = `\`hnx-tap needs Node ${MINIMUM_NODE_VERSION} or later, and this is \${process.versions.node}.\``;

const renderVersionCheck = (
  failureStatement: string,
): string => `const [major, minor] = process.versions.node.split('.').map(Number);
if (major < ${MAJOR} || (major === ${MAJOR} && minor < ${MINOR})) {
  ${failureStatement}
}`;

// With `await import()`, CommonJS could not require the library.
const renderRequire = (file: string): string =>
  `process.getBuiltinModule('node:module').createRequire(import.meta.url)('${file}')`;

// Saves 5 ms per start. The cache contains executable code, so it is enabled only if no other user or sandbox can write
// to it.
const USE_COMPILE_CACHE = `try {
  const directory = process.getBuiltinModule('node:os').homedir() + '/.hnx/tap';
  const stats = process.getBuiltinModule('node:fs').lstatSync(directory);
  const isPrivate = !process.getuid || (stats.uid === process.getuid() && (stats.mode & 0o777) === 0o700);
  if (stats.isDirectory() && isPrivate && !process.env.HNX_HOME && !directory.startsWith('/tmp/'))
    process.getBuiltinModule('node:module').enableCompileCache(directory + '/compile-cache');
} catch (error) {}`;

export const renderBinEntry = (file: string): string => `#!/usr/bin/env node
${renderVersionCheck(`console.error(${MESSAGE});\n  process.exit(1);`)}
${USE_COMPILE_CACHE}
${renderRequire(file)};
`;

export const renderLibraryEntry = (
  file: string,
  names: string[],
): string => `${renderVersionCheck(`throw new Error(${MESSAGE});`)}
export const { ${names.join(', ')} } = ${renderRequire(file)};
`;
