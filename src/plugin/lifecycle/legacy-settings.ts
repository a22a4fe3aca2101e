import { copyFileSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTick } from 'node:timers/promises';
import { tryOrUndefined } from '../../os/try.js';
import type { Context, Services } from '../dsh.js';
import { overrideMethod } from '../override.js';

type Settings = Services['settings'];

const SETTINGS_FILE = 'settings.yaml';

/**
 * dsh 0.2 renames `settings.yaml` before it imports it, and never retries. This makes dsh import a copy and removes the
 * original afterwards, so that no settings are lost if dsh exits during the import.
 * @returns a function that waits for the import in progress, if any.
 */
export function protectLegacySettings(ctx: Context, tempParent: string): () => Promise<void> {
  let pendingImport: Promise<void> = Promise.resolve();
  let isDisposed = false;
  ctx.effect(() => () => {
    isDisposed = true;
  });

  async function importCopy(settings: Settings, original: Settings['importLegacyDocument']): Promise<void> {
    const { profileContext, logger } = settings.ownerContext;
    const file = join(profileContext.home, SETTINGS_FILE);
    if (!existsSync(file)) return;
    const home = mkdtempSync(join(tempParent, 'settings-'));
    const removeCopy = (): void => tryOrUndefined(() => rmSync(home, { recursive: true, force: true }));
    process.once('exit', removeCopy);
    copyFileSync(file, join(home, SETTINGS_FILE));
    const ownerContext = { profileContext: { name: profileContext.name, home }, logger };
    await original.call({ ownerContext, update: settings.update.bind(settings) }).finally(removeCopy);
    // During shutdown dsh skips the remaining sections, and it disposes its plugins one at a time.
    await nextTick();
    if (isDisposed || settings.closed) return;
    // A copy has a new inode, by which the host distinguishes it from dsh's own rename.
    rmSync(`${file}.imported`, { force: true });
    copyFileSync(file, `${file}.imported`);
    rmSync(file);
  }

  overrideMethod(ctx, 'settings', 'importLegacyDocument', (settings, original) => {
    const importResult = importCopy(settings, original);
    // dsh logs the failure.
    pendingImport = importResult.catch(() => {});
    return importResult;
  });
  return () => pendingImport;
}
