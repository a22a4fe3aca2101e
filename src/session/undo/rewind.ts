/** Reverts to the state before a prompt: the files in place, and the conversation as a fork. */
import { FULL_ACP_DSH_VERSION } from '../../dsh/versions.js';
import { createInvalidParamsError, getErrorMessage } from '../../transport/json-rpc.js';
import type { PastPrompt } from '../../transport/records.js';
import { forkInDsh } from '../host/fork-session.js';
import { assertAgentIdle, restoreFiles } from './restore.js';
import type { Restored, RewindOptions, Rewound } from './types.js';
import type { UndoContext } from './undo-context.js';

// The fork lacks the later turns, including the notes to the model about each undo.
const REWIND_NOTE =
  'The user has gone back to this point of the conversation. Files may differ from what you last saw, so read a file again before you rely on it.';

export async function readPastPrompts(context: UndoContext): Promise<PastPrompt[]> {
  const { tap, id } = await context.ensureDshSession();
  return tap.request('prompts', id);
}

/** The caller must hold the `PromptScheduler` exclusively. A failed rewind changes no file, and leaves no fork. */
export async function rewind(
  context: UndoContext,
  promptNumber: number,
  { what = 'both', ...options }: RewindOptions,
  signal: AbortSignal,
): Promise<Rewound> {
  assertAgentIdle(context);
  if (!['both', 'conversation', 'files'].includes(what))
    throw createInvalidParamsError(
      `what must be "both", "conversation" or "files", not ${JSON.stringify(what)}.`,
    );
  const prompts = await readPastPrompts(context);
  const prompt = Number.isInteger(promptNumber) ? prompts[promptNumber - 1] : undefined;
  if (!prompt)
    throw createInvalidParamsError(
      `there is no prompt ${promptNumber}: this session has ${prompts.length}. /rewind lists them.`,
    );
  const { dsh, id } = await context.ensureDshSession();
  if (what !== 'files' && !dsh.features.resume)
    throw createInvalidParamsError(
      `rewinding the conversation needs dsh ${FULL_ACP_DSH_VERSION} or later.\n\`/rewind ${promptNumber} files\` works on this one.`,
    );
  const times = { promptTime: prompt.time, previousPromptTime: prompts[promptNumber - 2]?.time };
  let restored: Restored | null = null;

  async function rewindFiles(): Promise<void> {
    if (what === 'conversation') return;
    try {
      restored = await restoreFiles(context, { kind: 'rewind', ...times }, options, signal);
      if (restored?.isDismissed) throw new Error(`nothing was rewound, because ${restored.blocked}.`);
      if (restored?.blocked)
        throw new Error(
          `nothing was rewound, because ${restored.blocked}.\n\`/rewind ${promptNumber} ${what} force\` restores what it can.`,
        );
    } catch (error) {
      const hint =
        what === 'both' ? `\n\`/rewind ${promptNumber} conversation\` leaves the files unchanged.` : '';
      throw createInvalidParamsError(getErrorMessage(error) + hint);
    }
  }

  if (what === 'files') return rewindFiles().then(() => ({ restored }));
  const branch = await forkInDsh(dsh, id, { before: prompt.turn, note: REWIND_NOTE }, rewindFiles);
  return { restored, branch };
}
