import type { Emit, SessionEvent } from '../../mapper/events.js';
import { isRunning, type Session } from '../../session/api.js';
import { joinLiveSession } from '../conversation/join-session.js';
import type { TerminalOptions } from '../conversation/options.js';
import { runConversation } from '../conversation/run-conversation.js';
import { EXIT, getOutcomeExitCode } from '../exit.js';
import { describeInterruption, readUnfinishedWork } from '../sessions/interruption.js';
import { getLoggedOutcome, readStoredSession } from '../sessions/lookup.js';
import { createTaskFilter } from '../sessions/task-events.js';

/** The events that followed the user's latest message. */
const getLastAnswer = (history: readonly SessionEvent[]): SessionEvent[] =>
  history.slice(history.findLastIndex(({ type }) => type === 'user') + 1);

/** Returns the latest task's events in `history` as `answer`. `pipeTo` returns the filter for later events. */
function selectTask(history: readonly SessionEvent[]): { answer: SessionEvent[]; pipeTo(emit: Emit): Emit } {
  const events: SessionEvent[] = [];
  let emitEvent: Emit = (event) => events.push(event);
  const filter = createTaskFilter((event) => emitEvent(event));
  for (const event of history) filter(event);
  const hasTask = events.some(({ type }) => type === 'user' || type === 'turn_start');
  return {
    answer: getLastAnswer(hasTask ? events : history),
    pipeTo(emit) {
      emitEvent = emit;
      return filter;
    },
  };
}

/** `hnx-tap wait`: prints the answer of a session's running or latest turn, and resolves with that turn's exit code. */
export function runWaitCommand(id: string, options: TerminalOptions): Promise<number> {
  return runConversation(options, async (conversation) => {
    conversation.startTimeout('waiting for the turn');
    const liveSession = await joinLiveSession(conversation, id, 'watch');
    const session = liveSession ?? (await readStoredSession(id));
    const task = selectTask(session.history);
    // A history loaded from dsh's log has no subagent events. Only `--json` reports their token usage.
    const lacksSubagents = !task.answer.some(({ type }) => type === 'subagent');
    if (options.json && lacksSubagents && !(liveSession && isRunning(liveSession.state.status)))
      task.answer.push(
        ...(await (
          await import('../../dsh/session/subagent-usage.js')
        ).readSubagentUsage(process.env, session)),
      );
    const { interruption, skippedPrompts } = await readUnfinishedWork(session.id, liveSession?.state.status);
    if (interruption) {
      const error = describeInterruption(interruption);
      // The partial text is not a final answer, and the log may end with an earlier task.
      const failure = { type: 'turn_end', reason: 'error', error } as const;
      conversation.showHistory({ ...session, history: [...task.answer, failure] });
      conversation.view.flush?.();
      conversation.result.addDetails({ cause: 'interrupted' });
      const hint =
        skippedPrompts.length > 0 ? 'lists the prompts that never ran' : 'prints the partial output';
      conversation.reportError(`${error}\n\`hnx-tap show ${session.id}\` ${hint}.`);
      return EXIT.failed;
    }
    if (liveSession) {
      const subscribe: Session['subscribe'] = (subscriber) =>
        liveSession.subscribe({ ...subscriber, handleEvent: task.pipeTo(subscriber.handleEvent) });
      conversation.showSession({ ...liveSession, subscribe }, 'all', task.answer);
      await conversation.waitForTurn();
    } else {
      conversation.showHistory({ ...session, history: task.answer });
      conversation.view.flush?.();
    }
    const outcome =
      liveSession?.state.taskOutcome ?? getLoggedOutcome(session.history) ?? liveSession?.state.outcome;
    conversation.reportOutcome(outcome);
    return getOutcomeExitCode(outcome);
  });
}
