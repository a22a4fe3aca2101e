import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { watchSessions } from '../../daemon/watch.js';
import type { Conversation } from '../conversation/conversation.js';
import type { TerminalOptions } from '../conversation/options.js';
import { runConversation } from '../conversation/run-conversation.js';
import { EXIT, getErrorMessage } from '../exit.js';
import { writeAndFlush } from '../process.js';
import { findKnownSession } from '../sessions/known-sessions.js';
import { throwUnknownSession } from '../sessions/lookup.js';
import { toSingleLine } from '../terminal/text.js';

/** The time that a child process has to read an ended turn's answer, even after the deadline. */
const READ_TIMEOUT_SECONDS = 5;

type WaitOptions = TerminalOptions & { any?: boolean };

/** Resolves with the ids whose turn has ended, once all have, one has with `--any`, or `--timeout` has elapsed. */
export async function waitForTurns(
  conversation: Conversation,
  ids: string[],
  isAny: boolean,
): Promise<string[]> {
  const pendingIds = new Set(ids);
  const controller = new AbortController();
  const timer = conversation.startTimeout('waiting for the turns', () => controller.abort());
  let waitingIds = new Set<string>();
  let busyIds = new Set<string>();
  let lastErrorMessage: string | undefined;
  await watchSessions(
    process.env,
    (sessions, isComplete) => {
      const liveIds = new Set(sessions.map(({ sessionId }) => sessionId));
      busyIds = new Set(sessions.flatMap(({ sessionId, busy }) => (busy ? sessionId : [])));
      const running = sessions.filter(({ sessionId, busy }) => busy && pendingIds.has(sessionId));
      // A session that is missing from an incomplete list may be running in the unreachable daemon.
      for (const id of pendingIds.difference(busyIds))
        if (isComplete || liveIds.has(id)) pendingIds.delete(id);
      if (isAny ? pendingIds.size < ids.length : pendingIds.size === 0) return controller.abort();
      const previousIds = waitingIds;
      waitingIds = new Set(running.flatMap(({ sessionId, state }) => (state === 'waiting' ? sessionId : [])));
      for (const id of waitingIds.difference(previousIds))
        conversation.printMessage(
          'yellow',
          `An agent is waiting for input. Respond with \`hnx-tap attach ${id}\` in a terminal.`,
        );
    },
    AbortSignal.any([controller.signal, conversation.exitSignal]),
    (error) => {
      const message = getErrorMessage(error);
      if (message !== lastErrorMessage) conversation.printMessage('yellow', `hnx-tap: ${message}`);
      lastErrorMessage = message;
    },
  );
  clearTimeout(timer);
  // After the timeout, there is no time to wait for a session that has started another turn.
  const hasTimedOut = !isAny && pendingIds.size > 0;
  return ids.filter((id) => !pendingIds.has(id) && !(hasTimedOut && busyIds.has(id)));
}

/** Returns the `--timeout` of a child process in seconds: the remainder of `timeout` after `elapsedMs`. */
export const getRemainingTimeout = (timeout: number, elapsedMs: number): number =>
  Math.min(timeout, Math.max(Math.ceil(timeout - elapsedMs / 1000), READ_TIMEOUT_SECONDS));

/** Runs `wait <id>` as a child process, because each session can be live in the daemon of a different build. */
async function printAnswer(id: string, { json, timeout }: WaitOptions, signal: AbortSignal): Promise<number> {
  if (!json) await writeAndFlush(process.stdout, `==> ${toSingleLine(id)} <==\n`);
  const flags = [...(json ? ['--json'] : []), ...(timeout ? ['--timeout', `${timeout}`] : [])];
  const args = [...process.execArgv, ...process.argv.slice(1, 2), 'wait', ...flags, id];
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'inherit', 'inherit'], signal });
  const [exitCode] = await once(child, 'exit');
  return exitCode ?? EXIT.failed;
}

/** `hnx-tap wait` with several ids. Resolves with the first exit code that is not 0, in the order of `idPrefixes`. */
export function runWaitManyCommand(idPrefixes: string[], commandOptions: WaitOptions): Promise<number> {
  const options = { ...commandOptions };
  return runConversation(options, async (conversation) => {
    const uniqueIds = new Set<string>();
    for (const prefix of idPrefixes)
      uniqueIds.add(((await findKnownSession(prefix)) ?? throwUnknownSession(prefix)).sessionId);
    const startedAt = performance.now();
    const endedIds = await waitForTurns(conversation, [...uniqueIds], options.any === true);
    const expectedCount = options.any ? 1 : uniqueIds.size;
    let exitCode: number = EXIT.ok;
    for (const id of endedIds.slice(0, expectedCount)) {
      conversation.exitSignal.throwIfAborted();
      const timeout = options.timeout && getRemainingTimeout(options.timeout, performance.now() - startedAt);
      const sessionExitCode = await printAnswer(id, { ...options, timeout }, conversation.exitSignal);
      exitCode ||= sessionExitCode;
    }
    if (endedIds.length < expectedCount) return EXIT.timeout;
    // The last line is already a session's `result`.
    options.omitsResult = true;
    return exitCode;
  });
}
