import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { readJsonFile } from './files.js';
import { tryOrUndefined } from './try.js';

/** Relative to a package directory. scripts/build.ts writes it last. */
export const BUILD_MANIFEST_PATH = 'dist/build.json';

export interface BuildManifest {
  /** A hash of `files`, in hexadecimal. */
  id: string;
  /** The files that the CLI and the plugins load, relative to the package directory. */
  files: string[];
}

export const readBuildManifest = (directory: string): BuildManifest | undefined =>
  readJsonFile<BuildManifest>(join(directory, BUILD_MANIFEST_PATH));

/** The directory that this code was loaded from. It is empty if a bundler has separated the code from its package. */
export const PACKAGE_DIRECTORY: string =
  tryOrUndefined(() => dirname(createRequire(import.meta.url).resolve('hnx-tap/package.json'))) ?? '';

/** The build that this process runs. It is read at load time, since an upgrade can replace the package later. */
export const BUILD: BuildManifest | undefined = PACKAGE_DIRECTORY
  ? readBuildManifest(PACKAGE_DIRECTORY)
  : undefined;

/** Throws if the installed build differs from this process's, because dsh loads the plugins from the install. */
export function assertBuildInstalled(): BuildManifest {
  if (BUILD && readBuildManifest(PACKAGE_DIRECTORY)?.id === BUILD.id) return BUILD;
  throw new Error(
    BUILD
      ? `the install in ${PACKAGE_DIRECTORY} has been replaced since this process started. Restart this program.`
      : `the install is incomplete: ${join(PACKAGE_DIRECTORY, BUILD_MANIFEST_PATH)} is missing. Reinstall hnx-tap.`,
  );
}
