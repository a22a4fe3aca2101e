/** Formats the replies of the undo commands, and the note for the model. In Markdown, paths and contents appear only in code blocks. */
import { toCodeBlock } from '../../mapper/acp-tool-calls.js';
import { escapeInvisible, toVisibleSymbol } from '../../mapper/escape.js';
import type { Attribution, FileChange, Restored, RestorePoint, TurnDiff } from './types.js';

export const MAX_LISTED_FILES = 50;
const MAX_PATCH_LENGTH = 100_000;

export type RestoreKind = 'undo' | 'redo' | 'rewind' | 'recover';

const SUCCESS_WORDS: Record<RestoreKind, string> = {
  undo: 'Undone',
  rewind: 'Undone',
  redo: 'Redone',
  recover: 'Recovered',
};

const ATTRIBUTION_TITLES: Record<Attribution, string> = {
  confirmed: 'Confirmed: written by an edit tool. `/undo` restores these.',
  unconfirmed: 'Unconfirmed: changed while a command ran. `/undo` asks first.',
  foreign: 'Foreign: changed by something else. `/undo` skips these.',
};

export const escapeLine = (text: string): string => escapeInvisible(text).replace(/[\n\t]/g, toVisibleSymbol);

export const truncateList = (lines: string[]): string[] =>
  lines.length > MAX_LISTED_FILES
    ? [...lines.slice(0, MAX_LISTED_FILES), `and ${lines.length - MAX_LISTED_FILES} more`]
    : lines;

const formatLines = (lines: string[]): string => truncateList(lines).map(escapeLine).join('\n');

const formatSection = (title: string, lines: string[]): string[] =>
  lines.length > 0 ? [title, toCodeBlock(formatLines(lines))] : [];

const formatFile = ({ path, change, reason }: FileChange & { reason?: string }): string =>
  `${change.padEnd(8)}${path}${reason ? `: ${reason}` : ''}`;

const formatPrompts = (prompts: string[]): string[] => prompts.map((prompt) => `› ${prompt}`);

export const formatFileList = (files: FileChange[]): string => formatLines(files.map(formatFile));

export function formatPatch({ patch, isCut }: Pick<TurnDiff, 'patch' | 'isCut'>): string[] {
  const isTruncated = isCut || patch.length > MAX_PATCH_LENGTH;
  const shownPatch = isTruncated ? patch.slice(0, patch.lastIndexOf('\n', MAX_PATCH_LENGTH) + 1) : patch;
  return [
    ...(shownPatch ? [toCodeBlock(escapeInvisible(shownPatch)).replace('\n', 'diff\n')] : []),
    ...(isTruncated ? ['The diff is truncated here, at 100,000 characters.'] : []),
  ];
}

export function formatDiff(title: string, diff: TurnDiff): string {
  const fileSections = Object.entries(ATTRIBUTION_TITLES).flatMap(([attribution, sectionTitle]) =>
    formatSection(
      sectionTitle,
      diff.files.filter((file) => file.attribution === attribution).map(formatFile),
    ),
  );
  return [
    ...formatSection(title, formatPrompts(diff.prompts)),
    ...fileSections,
    ...formatPatch(diff),
    ...formatSection('Not covered:', diff.notCovered),
  ].join('\n\n');
}

/** `command` is what the user typed, without `all` or `force`. */
export function formatRestored(kind: RestoreKind, command: string, restored: Restored): string {
  const { prompts, files, left, notCovered, restorePoint, blocked } = restored;
  if (blocked)
    return [
      ...formatSection('No file was changed, because:', [blocked]),
      ...(restored.isDismissed ? [] : [`\`${command} force\` restores what it can.`]),
    ].join('\n\n');
  const recovery = `\`/recover ${restorePoint}\` restores the versions that it replaced, also after more prompts.`;
  const reversal = SUCCESS_WORDS[kind] === 'Undone' ? `\`/redo\` reverses this, and ${recovery}` : recovery;
  const title =
    files.length > 0 ? `${SUCCESS_WORDS[kind]}. ${reversal}` : `No file was changed by this ${kind}.`;
  const lines = [...formatPrompts(prompts), ...files.map(formatFile)];
  const remedies = [
    left.some(({ unconfirmed }) => unconfirmed) &&
      `\`${command} all\` restores the files that a command may have changed.`,
    left.some(({ forceable, unconfirmed }) => forceable && !unconfirmed) &&
      `\`${command} force\` overwrites what was skipped, and keeps a copy of it.`,
  ].filter(Boolean);
  return [
    ...(lines.length > 0 ? formatSection(title, lines) : [title]),
    ...formatSection(
      'Skipped:',
      left.map(({ path, why: reason }) => `${path}: ${reason}`),
    ),
    ...(remedies.length > 0 ? [remedies.join(' ')] : []),
    ...formatSection('Not covered:', notCovered),
  ].join('\n\n');
}

export function formatRestorePoints(points: RestorePoint[]): string {
  if (points.length === 0) return 'No undo or redo of this session has replaced a file.';
  const lines = points.toReversed().map(({ number, kind, time, files }) => {
    const paths = files.slice(0, 3).map(({ path }) => path);
    const suffix = files.length > paths.length ? ` and ${files.length - paths.length} more` : '';
    return `${number}  ${kind.padEnd(8)}${new Date(time).toLocaleString('sv')}  ${paths.join(', ')}${suffix}`;
  });
  const title = '`/recover <number>` restores the versions that one of these has replaced:';
  return formatSection(title, lines).join('\n\n');
}

const MODEL_PHRASES: Record<RestoreKind, string> = {
  undo: 'has undone your changes to files for',
  rewind: 'has undone your changes to files for',
  redo: 'has brought back your undone changes for',
  recover: 'has restored earlier versions of the files of',
};

export function formatModelNote(kind: RestoreKind, { prompts, files, left, notCovered }: Restored): string {
  const quoteText = (text: string): string => JSON.stringify(text);
  const formatList = (title: string, lines: string[]): string[] =>
    lines.length > 0 ? [title, ...truncateList(lines)] : [];
  return [
    `The user ${MODEL_PHRASES[kind]} ${truncateList(prompts.map(quoteText)).join(', ') || 'an earlier prompt'}. Read a file again before you rely on it.`,
    ...formatList(
      'That has done this:',
      files.map(({ path, change }) => `${change} ${quoteText(path)}`),
    ),
    ...formatList(
      'Left as they are:',
      left.map(({ path }) => quoteText(path)),
    ),
    ...formatList('Not covered:', notCovered.map(quoteText)),
  ].join('\n');
}
