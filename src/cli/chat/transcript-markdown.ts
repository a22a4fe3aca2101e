/** Formats a conversation as a Markdown document. */

import { stripVTControlCharacters } from 'node:util';
import type { FileDiff, SessionEvent, ToolCall } from '../../mapper/events.js';
import { getCallTitle, getChangedLines } from '../terminal/cards.js';
import { escapeControl, toSingleLine } from '../terminal/text.js';
import { USER_SHELL_TOOL } from './shell-command.js';

/** Returns a run of at least `minLength` backticks that is longer than any in `text`. */
const createFence = (text: string, minLength: number): string =>
  '`'.repeat(text.matchAll(/`+/g).reduce((length, [run]) => Math.max(length, run.length + 1), minLength));

function formatCodeBlock(text: string, language = ''): string {
  const fence = createFence(text, 3);
  return `${fence}${language}\n${text.replace(/\n$/, '')}\n${fence}`;
}

function formatCodeSpan(text: string): string {
  const fence = createFence(text, 1);
  const padding = fence.length > 1 ? ' ' : '';
  return fence + padding + toSingleLine(text) + padding + fence;
}

const formatQuote = (text: string): string => text.trim().replace(/^/gm, '> ');

const formatDiff = (diff: FileDiff): string =>
  formatCodeBlock(
    [`--- ${diff.movedFrom ?? diff.path}`, `+++ ${diff.path}`, ...getChangedLines(diff)].join('\n'),
    'diff',
  );

function formatCall(call: ToolCall, owner: string): string[] {
  const { input, output, diffs = [], status, exitCode, signal, background } = call;
  const outcome = signal ?? (exitCode ? `exit ${exitCode}` : background ? `job ${background}` : status);
  return [
    `### ${formatCodeSpan(owner + getCallTitle(call))} (${outcome})`,
    ...(input === undefined ? [] : [formatCodeBlock(JSON.stringify(input, undefined, 2), 'json')]),
    ...diffs.map(formatDiff),
    ...(output ? [formatCodeBlock(stripVTControlCharacters(output), 'text')] : []),
  ];
}

/** `owner` is the path of subagent titles, or empty for the session's own events. */
function formatEvent(event: SessionEvent, owner = ''): string[] {
  switch (event.type) {
    case 'user':
      return owner ? [] : [event.text];
    case 'text':
      return owner ? [] : [event.text.trim()];
    case 'thought':
      return owner ? [] : [formatQuote(`Thinking: ${event.text.trim()}`)];
    case 'tool_call':
    case 'tool_result':
    case 'job_end':
      return formatCall(event.call, owner);
    case 'tool_output':
      return [formatCodeBlock(stripVTControlCharacters(event.text), 'text')];
    case 'subagent':
      return formatEvent(event.event, `${owner}${event.title} › `);
    case 'notice':
      return [formatQuote(event.text)];
    case 'turn_end':
      return owner || event.reason === 'end_turn'
        ? []
        : [formatQuote(`The turn ended early: ${event.error ?? event.reason}`)];
    default:
      return [];
  }
}

/** `events` must be reduced by a `Transcript`. Control characters are escaped, so that the file is safe to print. */
export function formatTranscript({ id, cwd }: { id: string; cwd: string }, events: SessionEvent[]): string {
  const title = events.findLast((event) => event.type === 'title')?.title ?? 'Conversation';
  const blocks = [`# ${toSingleLine(title)}`, `Session ${formatCodeSpan(id)} in ${formatCodeSpan(cwd)}`];
  let previousRole: string | undefined;
  for (const event of events) {
    const eventBlocks = formatEvent(event).filter(Boolean);
    if (eventBlocks.length === 0) continue;
    const isFromUser = event.type === 'user' || ('call' in event && event.call.name === USER_SHELL_TOOL);
    const role = isFromUser ? 'User' : 'Assistant';
    if (role !== previousRole || event.type === 'user') blocks.push(`## ${role}`);
    previousRole = role;
    blocks.push(...eventBlocks);
  }
  return `${escapeControl(blocks.join('\n\n'))}\n`;
}
