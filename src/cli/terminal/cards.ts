/** Formats tool calls, diffs, plans and permission requests as terminal lines. */

import { relative } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { escapeInvisible } from '../../mapper/escape.js';
import type { FileDiff, PlanEntry, ToolCall } from '../../mapper/events.js';
import { getApprovalWarning, hasVerifiedDiffs, PATCH_TOOL } from '../../mapper/file-changes.js';
import { isPathInside } from '../../os/sandbox-paths.js';
import type { Display, Style } from './display.js';
import { escapeControl, formatCount, toSingleLine } from './text.js';

const MAX_OUTPUT_LINES = 4;
const MAX_DIFF_LINES = 40;
const CONTEXT_LINES = 2;
// The diff algorithm's running time is quadratic in the edit distance.
const MAX_EDITS = 1000;

const DIFF_STYLES: Record<string, Style> = { '+': 'green', '-': 'red' };
const DIFF_VERBS = { add: 'creates', overwrite: 'overwrites', update: 'changes', delete: 'deletes' };
const PLAN_MARKS = { completed: ['green', '✓'], in_progress: ['cyan', '▸'], pending: ['dim', '○'] } as const;

const splitLines = (text: string): string[] => (text === '' ? [] : text.replace(/\n$/, '').split('\n'));

const shortenPath = (path: string, cwd: string): string =>
  isPathInside(cwd, path) ? relative(cwd, path) : path;

/** Omits line numbers, because dsh reports an edit as a fragment of the file. */
export function getChangedLines({ oldText, newText }: FileDiff): string[] {
  // Loaded lazily, because most runs show no diff, and with `require`, because formatting is synchronous.
  const { structuredPatch }: typeof import('diff') = require('diff/lib/patch/create.js');
  const limits = { context: CONTEXT_LINES, maxEditLength: MAX_EDITS };
  const patch = structuredPatch('', '', oldText ?? '', newText, '', '', limits);
  if (!patch)
    return [
      ...splitLines(oldText ?? '').map((line) => `-${line}`),
      ...splitLines(newText).map((line) => `+${line}`),
    ];
  return patch.hunks
    .flatMap(({ lines }, index) => (index === 0 ? lines : [' ⋮', ...lines]))
    .filter((line) => !line.startsWith('\\'));
}

/** Merges the delete and add diffs of a move, so that only the changed lines are shown. */
function foldMoves(diffs: FileDiff[]): FileDiff[] {
  const diffsByPath = Map.groupBy(diffs, ({ path }) => path);
  const foldedSources = new Set<FileDiff>();
  const folded = diffs.map((diff) => {
    const [source, ...otherDiffs] = diffsByPath.get(diff.movedFrom ?? '') ?? [];
    if (source?.operation !== 'delete' || otherDiffs.length > 0 || source.note || diff.note) return diff;
    if (diff.operation === 'overwrite') return diff;
    foldedSources.add(source);
    return diff.operation === 'add' ? { ...diff, oldText: source.oldText } : diff;
  });
  return folded.filter((diff) => !foldedSources.has(diff));
}

/** Returns a verb and the paths that it applies to. */
function describeDiff({ path, oldText, operation, movedFrom }: FileDiff, cwd: string): [string, string] {
  const target = shortenPath(path, cwd);
  if (movedFrom)
    return [
      operation === 'overwrite' ? 'moves and overwrites' : 'moves',
      `${shortenPath(movedFrom, cwd)} → ${target}`,
    ];
  return [operation ? DIFF_VERBS[operation] : oldText === null ? 'writes' : 'changes', target];
}

function formatDiffLine({ applyStyle }: Display, line: string, escapeText: (text: string) => string): string {
  const sign = line.charAt(0);
  return applyStyle(DIFF_STYLES[sign] ?? 'dim', `${sign} ${escapeText(line.slice(1))}`);
}

function truncateLines(
  { applyStyle }: Display,
  lines: string[],
  maxLines: number,
  formatLine: (line: string) => string,
): string[] {
  const visibleLines = lines.slice(0, maxLines).map((line) => formatLine(line.replace(/\r$/, '')));
  return lines.length > maxLines
    ? [...visibleLines, applyStyle('dim', `… ${formatCount(lines.length - maxLines, 'more line')}`)]
    : visibleLines;
}

const formatOutputLine = ({ applyStyle, truncateLine }: Display, line: string): string =>
  applyStyle('dim', truncateLine(escapeControl(stripVTControlCharacters(line.slice(0, 1000))), 3));

const BACKGROUND_LABELS = { running: 'running in the background', ended: '', lost: 'exit status unknown' };

export function getCallTitle({ kind, title }: ToolCall): string {
  const [first = '', second] = title.trim().split('\n', 2);
  return `${kind === 'execute' ? '$ ' : ''}${first}${second === undefined ? '' : ' …'}`;
}

/**
 * Formats a completed call: its title, then its diffs or the first lines of its output. `isExpanded` disables
 * truncation.
 */
export function formatToolResult(
  display: Display,
  call: ToolCall,
  cwd: string,
  owner?: string,
  isExpanded = false,
): string[] {
  const { applyStyle } = display;
  const truncate = isExpanded ? (text: string): string => text : display.truncateLine;
  const { status, kind, exitCode, signal, background, output = '', diffs = [] } = call;
  const hasFailed = status === 'failed' || Boolean(signal || exitCode);
  const notes = [
    call.cwd && !call.locations && `in ${shortenPath(call.cwd, cwd)}`,
    background && BACKGROUND_LABELS[background],
    signal || (exitCode && `exit ${exitCode}`),
  ].filter(Boolean);
  const suffix = notes.length > 0 ? ` (${toSingleLine(notes.join(', '))})` : '';
  const mark = hasFailed
    ? applyStyle('red', '✗')
    : background === 'running'
      ? applyStyle('cyan', '…')
      : applyStyle('green', '✓');
  const heading = `${owner ? `${owner} › ` : ''}${getCallTitle(call)}`;
  const title = truncate(toSingleLine(heading), suffix.length + 3);
  const extraTitleLines = isExpanded
    ? splitLines(escapeControl(call.title.trim()))
        .slice(1)
        .map((line) => applyStyle('bold', line))
    : [];
  const changes = foldMoves(diffs).flatMap((diff, index, foldedDiffs) => {
    const path = shortenPath(diff.path, cwd);
    let label =
      diff.path === foldedDiffs[index - 1]?.path ? '⋮' : index > 0 || !title.includes(path) ? path : '';
    if (diff.movedFrom || diff.operation === 'delete') label = describeDiff(diff, cwd).join(' ');
    const lines = truncateLines(
      display,
      getChangedLines(diff),
      isExpanded ? Infinity : MAX_DIFF_LINES,
      (line) => formatDiffLine(display, line, (text) => truncate(escapeControl(text), 5)),
    );
    return [
      ...[label, diff.note].flatMap((text) => (text ? applyStyle('dim', toSingleLine(text)) : [])),
      ...lines,
    ];
  });
  const outputLines = isExpanded
    ? splitLines(escapeControl(stripVTControlCharacters(output)))
    : truncateLines(
        display,
        hasFailed || kind === 'execute' ? splitLines(output.trim()) : [],
        MAX_OUTPUT_LINES,
        (line) => formatOutputLine(display, line),
      );
  return [
    `${mark} ${applyStyle('bold', title)}${applyStyle(hasFailed ? 'red' : 'dim', suffix)}`,
    ...[...extraTitleLines, ...changes, ...outputLines].map((line) => `  ${line}`),
  ];
}

export function formatPlan({ applyStyle }: Display, entries: PlanEntry[]): string[] {
  const steps = entries.map(({ status, content }) => {
    const [style, mark] = PLAN_MARKS[status] ?? PLAN_MARKS.pending;
    return `  ${applyStyle(style, mark)} ${toSingleLine(content)}`;
  });
  return steps.length > 0 ? [applyStyle('bold', 'Plan'), ...steps] : [];
}

/** Prefixes untrusted lines with a bar, so that they cannot imitate hnx-tap's own output. */
export const quoteLines = ({ applyStyle }: Display, lines: string[]): string[] =>
  lines.map((line) => `${applyStyle('yellow', '│')} ${line}`);

export const toEscapedLines = (text: string): string[] => splitLines(escapeInvisible(text));

function formatArgument({ applyStyle }: Display, [name, value]: [string, unknown]): string[] {
  const label = applyStyle('dim', `${escapeInvisible(name).replaceAll('\n', '␊')}:`);
  const lines = toEscapedLines(typeof value === 'string' ? value : JSON.stringify(value, undefined, 2));
  return lines.length > 1 ? [label, ...lines.map((line) => `  ${line}`)] : [`${label} ${lines[0] ?? ''}`];
}

/** Formats every argument and every changed line, without truncation. */
export function formatApproval(
  display: Display,
  call: ToolCall,
  reason: string | undefined,
  cwd: string,
): string[] {
  const { applyStyle } = display;
  const { name, title, detail, input = {}, diffs = [] } = call;
  const entries: [string, unknown][] =
    typeof input === 'object' && input !== null ? Object.entries(input) : [['input', input]];
  const isPatchShown = name === PATCH_TOOL && hasVerifiedDiffs(call);
  const isShownInDiff = ([key, value]: [string, unknown]): boolean =>
    (isPatchShown && key === 'input') ||
    (/^(content|old_string|new_string)$/.test(key) &&
      diffs.some(({ oldText, newText }) => value === oldText || value === newText));
  const isTitleRedundant = title === name || entries.some(([, value]) => value === title);
  const note = entries.some(([, value]) => value === detail) || detail === reason ? undefined : detail;
  const metadata = {
    'working directory': call.cwd,
    note,
    'dsh asks': reason,
    warning: getApprovalWarning(call),
  };
  // dsh quotes the `justification` argument in `reason`.
  const isShownInReason = ([key, value]: [string, unknown]): boolean =>
    key === 'justification' && typeof value === 'string' && Boolean(reason?.includes(value.trim()));
  const fields = [
    ...entries.filter((entry) => !isShownInReason(entry)),
    ...Object.entries(metadata).filter(([, value]) => value),
  ];
  return [
    applyStyle(
      'yellow',
      `? Permission for ${escapeInvisible(toSingleLine(isTitleRedundant ? name : `${name}: ${title}`))}`,
    ),
    ...quoteLines(display, [
      ...fields.filter((field) => !isShownInDiff(field)).flatMap((field) => formatArgument(display, field)),
      ...formatDiffs(display, diffs, cwd),
    ]),
  ];
}

const formatDiffs = (display: Display, diffs: FileDiff[], cwd: string): string[] =>
  foldMoves(diffs).flatMap((diff) => [
    ...formatArgument(display, describeDiff(diff, cwd)),
    ...(diff.note ? formatArgument(display, ['note', diff.note]) : []),
    ...getChangedLines(diff).map((line) => formatDiffLine(display, line, escapeInvisible)),
  ]);

/** Formats a confirmation request from hnx-tap itself, such as that of `/undo`. */
export const formatConfirmation = (
  display: Display,
  { title, diffs = [] }: ToolCall,
  reason = '',
  cwd: string,
): string[] => [
  display.applyStyle('yellow', `? ${escapeInvisible(toSingleLine(title))}`),
  ...quoteLines(display, [escapeInvisible(toSingleLine(reason)), ...formatDiffs(display, diffs, cwd)]),
];
