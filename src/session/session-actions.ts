import { createInvalidParamsError } from '../transport/json-rpc.js';
import type { SessionActions } from './api.js';
import type { Client } from './client/client.js';
import type { CommandContext } from './commands/command.js';
import { runImmediateCommand } from './commands/immediate.js';
import { endJob } from './commands/jobs.js';
import type { DshBinding } from './host/dsh-binding.js';
import { forkInDsh } from './host/fork-session.js';
import type { IdempotencyStore } from './prompts/idempotency-store.js';
import type { PromptScheduler } from './prompts/prompt-scheduler.js';
import type { SessionSettings } from './settings/session-settings.js';
import type { SessionStateStore } from './state/state-store.js';
import type { SubscriberSet } from './state/subscriber-set.js';
import { createUndoActions } from './undo/undo-actions.js';

export interface ActionDependencies {
  context: CommandContext;
  stateStore: SessionStateStore;
  subscribers: Pick<SubscriberSet, 'get'>;
  scheduler: Pick<PromptScheduler, 'prompt' | 'steer' | 'submit' | 'cancel' | 'runExclusively'>;
  settings: Pick<SessionSettings, 'setMode' | 'setOption' | 'configure' | 'getSettings'>;
  idempotencyStore: Pick<IdempotencyStore, 'claimKey'>;
  binding: Pick<DshBinding, 'addMcpServers'>;
  canDetach: boolean;
  closeHandle(client: Client): Promise<void>;
  closeSession(reason: string): Promise<void>;
}

/** Binds the actions of a live session to `client`. */
export function createSessionActions(dependencies: ActionDependencies, client: Client): SessionActions {
  const { context, stateStore, subscribers, scheduler, settings, idempotencyStore } = dependencies;
  const immediateDependencies = {
    context,
    state: stateStore.state,
    getSender: () => subscribers.get(client),
  };
  return {
    ...createUndoActions(context, (operation) => scheduler.runExclusively(client, operation)),
    async prompt(prompt) {
      const command = runImmediateCommand(immediateDependencies, prompt, 'prompt');
      return command?.then(() => ({ stopReason: 'end_turn' as const })) ?? scheduler.prompt(prompt, client);
    },
    steer: (prompt, options) => scheduler.steer(prompt, client, options ?? {}),
    submit(prompt, key) {
      const command = runImmediateCommand(immediateDependencies, prompt, 'submit');
      return command?.then(() => prompt.id) ?? scheduler.submit(prompt, client, key);
    },
    claimKey: (key, messageId) => idempotencyStore.claimKey(key, messageId),
    cancel: async (promptId) =>
      scheduler.cancel(promptId === undefined ? undefined : ({ prompt }) => prompt.id === promptId),
    endJob: (callId) => endJob(context.getDshSession(), callId),
    listSkills: async () => context.getDshSession()?.configClient.refreshSkills(),
    addMcpServers: (mcpServers) =>
      scheduler.runExclusively(client, async () => {
        await dependencies.binding.addMcpServers(mcpServers);
        await context.ensureDshSession();
      }),
    setMode: (modeId) => settings.setMode(client, modeId),
    setOption: (...args) => settings.setOption(client, ...args),
    async fork(options) {
      const { dsh, id } = await context.ensureDshSession();
      return forkInDsh(dsh, id, options);
    },
    configure: (requestedSettings) => settings.configure(client, requestedSettings),
    getSettings: async () => settings.getSettings(client),
    async detach() {
      if (!dependencies.canDetach)
        throw createInvalidParamsError(
          'a session can be detached only in the daemon. Without it, dsh exits with this client.',
        );
      stateStore.update({ detached: true });
    },
    close: () => dependencies.closeHandle(client),
    end: () => dependencies.closeSession('the session is being closed'),
  };
}
