/**
 * Converts a prompt's mentions to text with paths that the model's tools can open. dsh accepts no embedded resources.
 */

import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { formatMentionNote, type Mention } from '../../mapper/mentions.js';
import { tryOrUndefined } from '../../os/try.js';
import type { AgentInfo, PromptBlock } from '../types.js';

/** Zed does not escape `%` in a file name. These patterns treat progressively more `%` characters as literal. */
const LITERAL_PERCENT_PATTERNS = [
  /%(?![\da-f]{2})/gi,
  /%(?![0189a-f][\da-f]|2[023]|3[cef]|60|7[bd])/gi,
  /%/g,
];
const MAX_LABEL_CHARS = 200;

/** Returns the first interpretation of `uri` that exists on disk, or else the first valid one. */
function resolveFileUri(uri: string): string | undefined {
  const paths = LITERAL_PERCENT_PATTERNS.flatMap(
    (pattern) => tryOrUndefined(() => fileURLToPath(uri.replace(pattern, '%25'))) ?? [],
  );
  return paths.find((path) => existsSync(path)) ?? paths[0];
}

function createMention(uri: string, name: unknown, text: string | undefined): Mention {
  const path = resolveFileUri(uri);
  const [, firstLine, lastLine = firstLine] = (path && /#L(\d+)(?:[:-]L?(\d+))?$/.exec(uri)) || [];
  const lines: Mention['lines'] = firstLine && lastLine ? [firstLine, lastLine] : undefined;
  const displayName = (path ? basename(path) : String(name ?? '')) || uri;
  const shortName = displayName
    .slice(0, MAX_LABEL_CHARS)
    .toWellFormed()
    .replace(/\s/g, ' ')
    .replaceAll('"', "'");
  const label = `@${shortName}${lines ? `:${lines.join('-')}` : ''}`;
  return { label, target: path ?? uri, isFile: path !== undefined, lines, text };
}

/** Converts a resource to a mention or an image block, and returns any other block unchanged. */
function convertBlock(
  block: PromptBlock,
  { agentCapabilities }: Pick<AgentInfo, 'agentCapabilities'>,
): { mention: Mention } | { block: PromptBlock } {
  if (block?.type === 'resource_link' && typeof block.uri === 'string')
    return { mention: createMention(block.uri, block.name, undefined) };
  if (block?.type !== 'resource' || typeof block.resource?.uri !== 'string') return { block };
  const { uri, mimeType = '', blob = '' } = block.resource;
  if (blob && mimeType?.startsWith('image/') && agentCapabilities?.promptCapabilities?.image)
    return { block: { type: 'image', data: blob, mimeType } };
  const text =
    block.resource.text ??
    (mimeType?.startsWith('text/') ? Buffer.from(blob, 'base64').toString() : undefined);
  return { mention: createMention(uri, undefined, text) };
}

/** dsh concatenates text blocks, so a blank line is inserted where two have no whitespace between them. */
function separateTextBlocks(content: PromptBlock[]): PromptBlock[] {
  let previousText = '';
  return content.map((block) => {
    const text = block?.type === 'text' ? block.text : undefined;
    if (text === '') return block;
    const needsSeparator = /\S/.test(previousText.slice(-1));
    previousText = typeof text === 'string' ? text : '';
    return needsSeparator && /^\S/.test(previousText) ? { ...block, text: `\n\n${text}` } : block;
  });
}

/** The notes follow the typed text, because dsh derives the session title from the start of the message. */
export function convertMentionsToText(
  content: PromptBlock[],
  agentInfo: Pick<AgentInfo, 'agentCapabilities'> = {
    agentCapabilities: { promptCapabilities: { image: true } },
  },
): PromptBlock[] {
  const labelCounts = new Map<string, number>();
  let notes = '';
  const blocks = separateTextBlocks(content).map((block, index) => {
    const item = convertBlock(block, agentInfo);
    if ('block' in item) return item.block;
    const count = (labelCounts.get(item.mention.label) ?? 0) + 1;
    labelCounts.set(item.mention.label, count);
    const label = count > 1 ? `${item.mention.label}(${count})` : item.mention.label;
    notes += formatMentionNote({ ...item.mention, label });
    const leadingSpace = index === 0 || /\s/.test(String(content[index - 1]?.text).slice(-1)) ? '' : ' ';
    const trailingSpace = /^[\p{L}\p{N}]/u.test(content[index + 1]?.text ?? '') ? ' ' : '';
    return { type: 'text', text: leadingSpace + label + trailingSpace };
  });
  return notes ? [...blocks, { type: 'text', text: notes }] : blocks;
}

/** Returns undefined if one of `blocks` is not text, such as an image. */
export const joinTextBlocks = (blocks: PromptBlock[]): string | undefined =>
  blocks.every((block) => block?.type === 'text' && typeof block.text === 'string')
    ? blocks.map(({ text }) => text).join('')
    : undefined;
