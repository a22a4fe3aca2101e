import type { DshSession } from '../../dsh/session/dsh-session.js';
import { newIdPrefix, type SessionEvent } from '../../mapper/events.js';
import type { Command, SessionState } from '../api.js';
import type { UndoContext } from '../undo/undo-context.js';

/** The parts of a live session that built-in commands use. */
export interface CommandContext extends UndoContext {
  env: NodeJS.ProcessEnv;
  state: Pick<SessionState, 'mcpServers'>;
}

export interface CommandCall {
  context: CommandContext;
  /** The text after the command's name. */
  argument: string;
  /** Aborts when the prompt is cancelled. */
  signal: AbortSignal;
}

/** Markdown. `branch` is the id of another session in which the sender should continue. */
export type CommandReply = string | { text: string; branch?: string; commandFailed?: true };

/** A slash command that hnx-tap implements for every client. */
export interface BuiltinCommand extends Command {
  /** Defaults to true. */
  isAvailable?(dshSession: DshSession): boolean;
  run(call: CommandCall): Promise<CommandReply>;
}

/** Formats `text` as a Markdown code span on one line. */
export function toInlineCode(text: string): string {
  const line = text.replace(/\p{Cc}/gu, ' ');
  const longestRun = (line.match(/`+/g) ?? []).reduce((length, run) => Math.max(length, run.length), 0);
  const delimiter = '`'.repeat(longestRun + 1);
  return longestRun === 0 ? `\`${line}\`` : `${delimiter} ${line} ${delimiter}`;
}

export function createReplyEvent(text: string): SessionEvent {
  return { type: 'text', id: `${newIdPrefix()}reply`, text: `${text}\n\n` };
}
