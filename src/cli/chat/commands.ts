/** Slash commands that the terminal implements. They run immediately, even during a turn. */

import type { Command, Session } from '../../session/api.js';
import { formatChoices, SETTINGS, type Setting } from '../../session/settings/choices.js';
import type { Conversation } from '../conversation/conversation.js';
import { EXIT, UsageError } from '../exit.js';
import { formatToolResult, getCallTitle } from '../terminal/cards.js';
import { getShortSessionId, toSingleLine } from '../terminal/text.js';
import { exportConversation } from './export.js';
import { pickChoice } from './picker.js';
import { type ChatStatus, formatStatus } from './status.js';

/** The part of the chat that its commands use. */
export interface ChatCommandContext {
  readonly conversation: Conversation;
  readonly session: Session;
  readonly commands: Command[];
  readonly status: ChatStatus;
  changeSetting(setting: Setting, choice: string): Promise<void>;
  switchSession(id: string | undefined): Promise<void>;
}

interface ChatCommand extends Command {
  run(chat: ChatCommandContext, argument: string | undefined): void | Promise<void>;
}

const KEY_BINDINGS = [
  ['Enter', 'Send; during a turn, steer it'],
  ['Tab', 'Complete a /command or an @path; during a turn, queue the message'],
  ['Shift-Enter', 'Insert a newline (also Alt-Enter, Ctrl-J, or \\ followed by Enter)'],
  ['Shift-Tab', 'Switch to the next mode'],
  ['@name', 'Find a file, and attach it'],
  ['!command', 'Run a shell command; the model gets its output with your next message'],
  ['Ctrl-G', 'Edit the message in $VISUAL or $EDITOR'],
  ['Up, Ctrl-R', 'Recall or search earlier prompts'],
  ['Ctrl-O', "Show the latest tool call's full output or diff"],
  ['Esc, Ctrl-C', 'Cancel the turn'],
];

function printHelp({ conversation: { screen }, commands }: ChatCommandContext): void {
  const rows = commands.map(({ name, description, input }) => [
    `/${name}`,
    input ? `${description}: ${input.hint}` : description,
  ]);
  screen.printLines(
    [...rows, ...(screen.isLive ? KEY_BINDINGS : [])].map(
      ([name = '', text = '']) =>
        `${toSingleLine(name).padEnd(12)}  ${screen.display.applyStyle('dim', toSingleLine(text))}`,
    ),
  );
}

/** `position` is 1 for the latest tool call. If it is undefined, a picker opens. */
export async function showCard(
  { conversation, session }: ChatCommandContext,
  position?: string,
): Promise<void> {
  const cards = conversation.view.cards?.toReversed() ?? [];
  if (cards.length === 0) throw new UsageError('there is no tool call to show yet.');
  if (position && !cards[Number(position) - 1])
    throw new UsageError(
      `/show expects a number from 1 (the latest tool call) to ${cards.length}, not "${position}".`,
    );
  const choices = cards.map((card, index) => ({
    note: `${index + 1}`.padStart(3),
    label: getCallTitle(card.call),
    value: card,
  }));
  const card = position
    ? cards[Number(position) - 1]
    : await pickChoice(conversation, 'Show a tool call', choices);
  const { screen } = conversation;
  if (card)
    screen.printLines(['', ...formatToolResult(screen.display, card.call, session.cwd, card.owner, true)]);
}

async function resumeSession(chat: ChatCommandContext, id: string | undefined): Promise<void> {
  const { conversation, session } = chat;
  const selectedId =
    id ?? (await (await import('./session-picker.js')).pickSession(conversation, session.cwd, session.id));
  if (selectedId) await chat.switchSession(selectedId);
}

async function clearConversation(chat: ChatCommandContext): Promise<void> {
  const { conversation, session } = chat;
  // An empty session is not listed, so its id prefix cannot be resolved.
  const hasTurn = conversation.transcript?.events.some(({ type }) => type === 'turn_start');
  const hint = hasTurn ? ` /resume ${getShortSessionId(session.id)} returns to the previous one.` : '';
  await chat.switchSession(undefined);
  conversation.screen.clear();
  conversation.printMessage('dim', `Started a new session.${hint}`);
}

function printStatus({ conversation: { screen, transcript }, status }: ChatCommandContext): void {
  screen.printLines(formatStatus(screen.display, status, transcript?.events ?? []));
}

async function runExport(
  { conversation, session }: ChatCommandContext,
  argument: string | undefined,
): Promise<void> {
  const events = conversation.transcript?.events ?? [];
  const path = await exportConversation(session, { events, cards: conversation.view.cards ?? [] }, argument);
  conversation.printMessage('dim', `Exported the conversation to ${path}`);
}

export const CHAT_COMMANDS: ChatCommand[] = [
  ...SETTINGS.map(
    (name): ChatCommand => ({
      name,
      description: `Show or change the ${name}`,
      input: { hint: '[name]' },
      async run(chat, choice) {
        if (choice) await chat.changeSetting(name, choice);
        const { conversation, session } = chat;
        const currentValue = (await session.getSettings())[name];
        conversation.screen.printLines([toSingleLine(formatChoices(session.state, name, currentValue))]);
      },
    }),
  ),
  { name: 'new', description: 'Start a new session', run: (chat) => chat.switchSession(undefined) },
  { name: 'clear', description: 'Clear the screen and start a new session', run: clearConversation },
  { name: 'status', description: "Show the session's id, settings and token usage", run: printStatus },
  {
    name: 'export',
    description: 'Write the conversation to a Markdown file',
    input: { hint: '[file]' },
    run: runExport,
  },
  { name: 'resume', description: 'Resume an earlier session', input: { hint: '[id]' }, run: resumeSession },
  {
    name: 'show',
    description: "Show a tool call's full output or diff",
    input: { hint: '[1 for the latest, 2, …]' },
    run: showCard,
  },
  { name: 'help', description: 'Show this list', run: printHelp },
  { name: 'quit', description: 'Exit (also Ctrl-D)', run: (chat) => chat.conversation.quit(EXIT.ok) },
];
