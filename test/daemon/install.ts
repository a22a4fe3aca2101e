import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { BUILD, BUILD_MANIFEST_PATH, PACKAGE_DIRECTORY } from '../../src/os/package-dir.js';

export const OLD_BUILD_ID = 'a'.repeat(16);
export const NEW_BUILD_ID = 'b'.repeat(16);

/** Installs a copy of the CLI with the build id `OLD_BUILD_ID` in the test's home. */
export function createInstall(testEnv) {
  const directory = join(testEnv.home, 'install');

  /** As in a real rebuild, every chunk gets a new name. The call method differs too, so builds cannot interoperate. */
  function installBuild(id: string) {
    rmSync(directory, { recursive: true, force: true });
    const renameChunks = (text: string) => text.replaceAll('.cjs', `-${id}.cjs`);
    const writeInstallFile = (path: string, text: string) => {
      mkdirSync(dirname(join(directory, path)), { recursive: true });
      writeFileSync(join(directory, path), text);
    };
    for (const path of BUILD.files) {
      const text = readFileSync(join(PACKAGE_DIRECTORY, path), 'utf8');
      writeInstallFile(renameChunks(path), renameChunks(text).replaceAll('_hnx/call', `_hnx/call-${id}`));
    }
    writeInstallFile(BUILD_MANIFEST_PATH, JSON.stringify({ id, files: BUILD.files.map(renameChunks) }));
  }

  installBuild(OLD_BUILD_ID);
  const runCli = (...args: string[]) =>
    execa(process.execPath, [join(directory, 'dist', 'cli.js'), ...args], {
      cwd: testEnv.project,
      env: testEnv.env,
      extendEnv: false,
      reject: false,
      input: '',
    });
  return {
    directory,
    copiesDirectory: join(testEnv.home, '.hnx', 'tap', 'builds'),
    runCli,
    upgrade: () => installBuild(NEW_BUILD_ID),
  };
}
