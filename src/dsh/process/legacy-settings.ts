/**
 * Without the plugin, dsh renames `LEGACY_SETTINGS_FILE` before it imports it. An exit in between loses the settings.
 */
import { existsSync, lstatSync, renameSync, rmSync, type Stats, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openPrivateDirectory } from '../../os/run-dir.js';
import { tryOrUndefined } from '../../os/try.js';
import { LEGACY_SETTINGS_FILE } from '../versions.js';

// An import takes well under a second.
const IMPORT_TIMEOUT_MS = 15_000;
const BOOT_TIMEOUT_MS = 60_000;

const tryLstat = (path: string): Stats | undefined => tryOrUndefined(() => lstatSync(path));

/**
 * Call this before dsh starts, and call the returned function when dsh has exited. If the exit was within
 * `IMPORT_TIMEOUT_MS` of the rename, it restores the file for the next boot to import. If this process is killed, a
 * marker in `markerDirectory` makes the next hnx-tap restore it.
 */
export function protectLegacySettings(
  dshHome: string,
  markerDirectory: string,
  hasPlugin: boolean,
): () => void {
  const settingsPath = join(dshHome, LEGACY_SETTINGS_FILE);
  const importedPath = `${settingsPath}.imported`;
  const getMarkerPath = (inode: number): string => join(markerDirectory, `unimported-${inode}`);
  // Another hnx-tap may have restored the file already, or the user may have removed the directory.
  const restoreFile = (): unknown =>
    tryOrUndefined(() => existsSync(settingsPath) || renameSync(importedPath, settingsPath));

  const previousStats = tryLstat(importedPath);
  if (previousStats && existsSync(getMarkerPath(previousStats.ino))) {
    restoreFile();
    rmSync(getMarkerPath(previousStats.ino), { force: true });
  }
  const inode = tryLstat(settingsPath)?.ino;
  if (inode === undefined) return () => {};
  const removeMarker = (): void => tryOrUndefined(() => rmSync(getMarkerPath(inode)));
  if (!hasPlugin) {
    openPrivateDirectory(markerDirectory);
    writeFileSync(getMarkerPath(inode), '');
    setTimeout(removeMarker, BOOT_TIMEOUT_MS + IMPORT_TIMEOUT_MS).unref();
  }
  return () => {
    const importedStats = tryLstat(importedPath);
    // The plugin leaves a copy, which has another inode.
    if (importedStats?.ino === inode && Date.now() - importedStats.ctimeMs < IMPORT_TIMEOUT_MS) restoreFile();
    removeMarker();
  };
}
