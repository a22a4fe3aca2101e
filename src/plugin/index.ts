/** The cordis plugin that runs inside dsh. It declares no `inject`, because a missing service would terminate dsh. */

import { dirname, join } from 'node:path';
import { getCompileCacheDirectory } from '../os/run-dir.js';
import { tryOrUndefined } from '../os/try.js';
import type { TapDialer } from '../transport/dialer.js';
import { PER_SESSION_VARIABLE, TAP_VARIABLES } from '../transport/endpoint.js';
import type { Context, Session } from './dsh.js';
import type { FileSemantics } from './files/file-semantics.js';
import { ModeGuard } from './guards/mode-guard.js';
import { gateTools } from './guards/tool-gate.js';
import { guardTools } from './guards/tool-guard.js';
import { trackBoot } from './lifecycle/boot.js';
import { protectLegacySettings } from './lifecycle/legacy-settings.js';
import { limitMcpStartup } from './lifecycle/mcp-timeout.js';
import { watchOwner } from './lifecycle/owner.js';
import { createHandlers } from './requests/handlers.js';
import { forwardBuses } from './stream/forward.js';
import { HostRequests } from './stream/host-requests.js';
import { TapRouter } from './stream/tap-router.js';
import { detectFileSemantics, waitForPlugins } from './versions.js';

export type { Context } from './dsh.js';

export const name = 'hnx-tap';

function startPlugin(ctx: Context): void {
  const [address, runDir, ownerPid] = TAP_VARIABLES.map((variable) => process.env[variable]);
  const perSession = process.env[PER_SESSION_VARIABLE] === '1';
  // The model's commands inherit this environment.
  for (const variable of [...TAP_VARIABLES, PER_SESSION_VARIABLE]) delete process.env[variable];
  if (!address || !runDir) return;
  if (process.env.NODE_COMPILE_CACHE === getCompileCacheDirectory(runDir))
    delete process.env.NODE_COMPILE_CACHE;

  if (ownerPid) ctx.effect(() => watchOwner(Number(ownerPid)));
  const modeGuard = new ModeGuard(ctx, dirname(runDir));
  guardTools(ctx, modeGuard);
  const waitForSettingsImport = protectLegacySettings(ctx, join(dirname(runDir), 'tap'));
  const getTap = (session: Session): TapDialer | undefined => tapRouter.getTap(session);
  const hostRequests = new HostRequests(ctx, getTap);
  // Filled in once during the boot, because tool views are built synchronously.
  const fileSemantics: FileSemantics = {};
  const boot = trackBoot(waitForPlugins(ctx), async () => {
    Object.assign(fileSemantics, await detectFileSemantics(ctx));
    // A dsh without the question tool still imports its settings.
    await hostRequests.mountQuestionTool().catch(() => {});
    await waitForSettingsImport();
  });
  const handlers = createHandlers(ctx, hostRequests, modeGuard, boot);
  const tapRouter = new TapRouter(ctx, {
    address,
    runDir,
    perSession,
    handlers,
    onStop: (tap) => hostRequests.dismissRequests(tap),
  });
  ctx.effect(() => () => void tryOrUndefined(() => tapRouter.close()));
  forwardBuses(ctx, getTap, fileSemantics);
  if (perSession) tryOrUndefined(() => limitMcpStartup(ctx));
  // A host that uses a single socket does not respond to `tools` requests.
  if (perSession) gateTools(ctx, hostRequests, getTap, fileSemantics);
}

/** An exception that escapes from a plugin terminates dsh, so every entry point of this plugin catches them. */
export function apply(ctx: Context): void {
  tryOrUndefined(() => startPlugin(ctx));
}
