import { isRunning } from '../../session/api.js';
import { joinLiveSession } from '../conversation/join-session.js';
import { formatOutcomeError } from '../conversation/outcome-error.js';
import { runConversation } from '../conversation/run-conversation.js';
import { EXIT } from '../exit.js';
import { describeInterruption, readUnfinishedWork } from '../sessions/interruption.js';
import { findSession, listLiveSessions } from '../sessions/known-sessions.js';
import { readStoredSession, type SessionHistory } from '../sessions/lookup.js';
import { Screen } from '../terminal/screen.js';
import { escapeControl, toJsonLine, toSingleLine } from '../terminal/text.js';
import { TextView } from '../terminal/text-view.js';
import type { View } from '../terminal/view.js';

/** `hnx-tap show`. Prints a session's history without booting dsh. */
export function runShowCommand(id: string, { json }: { json?: boolean }): Promise<number> {
  return runConversation({ json, omitsResult: true }, async (conversation) => {
    const liveSession = await joinLiveSession(conversation, id, 'watch');
    const status = liveSession?.state.status ?? 'stored';
    const session: SessionHistory = liveSession
      ? { ...liveSession, outcome: isRunning(status) ? undefined : liveSession.state.outcome }
      : await readStoredSession(id);
    // The history goes to stdout, even in a pipe, whereas `conversation.screen` draws on stderr.
    const screen = new Screen(process.stdout, conversation.screen.tty);
    const { applyStyle } = screen.display;
    const view: View = json ? conversation.view : new TextView(screen);
    const printFailure = (outcome: NonNullable<SessionHistory['outcome']>): void => {
      const message = formatOutcomeError(outcome);
      if (view.showError) view.showError(message);
      else screen.printLines([applyStyle('red', escapeControl(`✗ ${message}`))]);
    };
    view.startSession(session.id, session.cwd);
    for (const event of session.history) {
      view.showEvent(event);
      if (event.type === 'turn_end' && event.reason === 'error') printFailure(event);
    }
    // A prompt can fail without a turn, and a turn can lack `turn_end`.
    const lastBoundary = session.history.findLast(({ type }) => type === 'user' || type.startsWith('turn_'));
    const isFailureShown = lastBoundary?.type === 'turn_end' && lastBoundary.reason === 'error';
    const { interruption, skippedPrompts } = await readUnfinishedWork(session.id, liveSession?.state.status);
    if (interruption) {
      const message = describeInterruption(interruption);
      if (json)
        screen.writeStdout(toJsonLine({ type: 'interrupted', message, prompt: interruption.runningPrompt }));
      else screen.printLines([applyStyle('red', escapeControl(`✗ ${message}`))]);
    } else if (session.outcome?.reason === 'error' && !isFailureShown) printFailure(session.outcome);
    for (const text of skippedPrompts) {
      if (json) screen.writeStdout(toJsonLine({ type: 'skipped_prompt', text }));
      else screen.printLines([`${applyStyle('yellow', 'Never ran:')} ${escapeControl(text)}`]);
    }
    const note = status === 'busy' ? 'The turn is still running.' : 'The agent is waiting for input.';
    screen.printLines(isRunning(status) && !json ? [applyStyle('dim', note)] : []);
    const waitingFor =
      status === 'waiting' && findSession(await listLiveSessions(() => {}), session.id)?.waitingFor;
    if (waitingFor && json) screen.writeStdout(toJsonLine({ type: 'waiting', waitingFor }));
    else if (waitingFor)
      screen.printLines([`${applyStyle('yellow', 'Waiting for:')} ${toSingleLine(waitingFor)}`]);
    return EXIT.ok;
  });
}
