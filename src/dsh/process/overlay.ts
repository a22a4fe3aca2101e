import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { replaceFile } from '../../os/files.js';
import { PACKAGE_DIRECTORY } from '../../os/package-dir.js';
import { hnxHome, openPrivateDirectory } from '../../os/run-dir.js';
import { tryOrUndefined } from '../../os/try.js';

const ROW_IDS = { plugin: 'hnx-tap', claw: 'hnx-claw-overlay' };

/**
 * Writes the patch that mounts `plugin`, and returns its path. The file name is a hash of the content, so two
 * installations never share a file.
 */
export function writeOverlay(plugin: keyof typeof ROW_IDS, env: NodeJS.ProcessEnv): string {
  // A URL works on every dsh version and platform; a path with `#` or a drive letter does not.
  const name = pathToFileURL(join(PACKAGE_DIRECTORY, 'dist', `${plugin}.mjs`)).href;
  // JSON is valid YAML, and its quoting guarantees that the URL is parsed as a string.
  const patch = `${JSON.stringify([{ insert: [{ id: ROW_IDS[plugin], name }] }])}\n`;
  const overlayPath = join(
    openPrivateDirectory(join(hnxHome(env), 'tap')),
    `${plugin}-${hash('sha256', patch).slice(0, 16)}.yml`,
  );
  if (tryOrUndefined(() => readFileSync(overlayPath, 'utf8')) !== patch) replaceFile(overlayPath, patch);
  return overlayPath;
}
