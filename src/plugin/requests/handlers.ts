import { tryOrUndefined } from '../../os/try.js';
import { MAX_FRAME_BYTES } from '../../transport/codec.js';
import type { SessionControls, TapHandlers } from '../../transport/records.js';
import type { Agent, Context } from '../dsh.js';
import type { ModeGuard } from '../guards/mode-guard.js';
import type { Boot } from '../lifecycle/boot.js';
import { requireAgent, requireService } from '../lookup.js';
import type { HostRequests } from '../stream/host-requests.js';
import { RowBuilder } from '../stream/row-builder.js';
import {
  getCurrentPreset,
  listToolNames,
  preloadLockAddon,
  readSessionEvents,
  supportsJobOutput,
} from '../versions.js';
import { createImageHandlers } from './images.js';
import { createJobHandlers } from './jobs.js';
import { createKeyHandlers } from './keys.js';
import { createMessageHandlers } from './messages.js';
import { createModelCatalogHandlers } from './model-catalog.js';
import { listPastPrompts } from './past-prompts.js';
import { createRoundHandlers } from './rounds.js';
import { createSessionDefaultsHandlers } from './session-defaults.js';
import { createSetupHandlers } from './setup.js';
import { listSkills } from './skills.js';
import { createStoreHandlers } from './store.js';

/** Creates the handlers for the host's requests. An exception from a handler becomes the request's error. */
export function createHandlers(
  ctx: Context,
  hostRequests: HostRequests,
  modeGuard: ModeGuard,
  boot: Boot,
): Omit<TapHandlers, 'sync' | 'connect'> {
  function getControls(agent: Agent): SessionControls {
    tryOrUndefined(() => modeGuard.initializeSession(agent));
    const planState = tryOrUndefined(() => requireService(ctx, 'planMode').get(agent));
    const isInPlanMode = planState?.pending ?? planState?.active;
    // A session that is in plan mode already must be able to leave it.
    const offersPlanMode = isInPlanMode || modeGuard.isEnforced;
    const commands = tryOrUndefined(() =>
      requireService(ctx, 'commands')
        .list(agent)
        .filter(({ name }) => name !== 'plan' || offersPlanMode)
        .map(({ name, description, input }) => ({ name, description, hint: input?.hint })),
    );
    const presets = tryOrUndefined(() => ({
      names: [...requireService(ctx, 'permissionPresets').names],
      current: getCurrentPreset(ctx, agent.session),
    }));
    const plan = offersPlanMode ? isInPlanMode : undefined;
    return { commands, presets, plan, jobs: supportsJobOutput(ctx) };
  }

  const keyHandlers = createKeyHandlers(ctx, boot);

  return {
    async ready() {
      await boot.finished;
      // Both are slow on first use, so an idle dsh runs them before its first session.
      await Promise.allSettled([preloadLockAddon(ctx), keyHandlers.keys()]);
      return [process.execPath, ...process.argv.slice(1, 2)];
    },

    booted: () => boot.finished,
    async describe(sessionId) {
      const booted = await boot.waitUnlessStalled();
      return { controls: getControls(requireAgent(ctx, sessionId)), booted };
    },
    home: () => ({
      DSH_HOME: process.env.DSH_HOME,
      HOME: process.env.HOME,
      USERPROFILE: process.env.USERPROFILE,
    }),
    memory: () => process.memoryUsage.rss(),
    chdir: (directory) => process.chdir(directory),
    prompts: async (sessionId) => listPastPrompts(await readSessionEvents(ctx, sessionId)),
    answer: (id, result) => hostRequests.resolveRequest(id, result),

    setMode(sessionId, { preset, plan }) {
      const agent = requireAgent(ctx, sessionId);
      if (plan) modeGuard.assertPlanModeAllowed();
      if (preset !== undefined) modeGuard.assertPresetAllowed(agent.session, preset);
      if (preset !== undefined) requireService(ctx, 'permissionPresets').set(agent.session, preset);
      if (plan !== undefined) requireService(ctx, 'planMode').set(agent, plan);
    },

    ...createRoundHandlers(ctx),
    ...createMessageHandlers(ctx),
    ...createJobHandlers(ctx),
    skills: (sessionId) => boot.waitUnlessStalled().then(() => listSkills(ctx, requireAgent(ctx, sessionId))),
    mcpTools: (sessionId) =>
      listToolNames(ctx, requireAgent(ctx, sessionId))?.filter((name) => name.startsWith('mcp__')) ?? null,
    ...keyHandlers,
    ...createSetupHandlers(ctx),
    ...createImageHandlers(ctx),
    ...createModelCatalogHandlers(ctx),
    ...createSessionDefaultsHandlers(ctx, modeGuard, boot),
    ...createStoreHandlers(ctx, boot),

    async history(sessionId) {
      await boot.waitUnlessStalled();
      const events = await readSessionEvents(ctx, sessionId);
      const rowBuilder = new RowBuilder(ctx, sessionId);
      const history = events.map((event) => rowBuilder.buildRow(event));
      // A record over the frame limit would close the tap. After this error, the host reads the log from disk.
      if (Buffer.byteLength(JSON.stringify(history)) > MAX_FRAME_BYTES / 2)
        throw new Error(`the history exceeds ${MAX_FRAME_BYTES / 2} bytes`);
      return history;
    },
  };
}
