/**
 * The encoding of mentions in a user message, which dsh stores as plain text. `@label` appears in the typed text. After
 * that text, one note per label gives its target, with any content in a code block.
 */
import { NOTE_START } from '../transport/records.js';
import { toCodeBlock } from './acp-tool-calls.js';
import type { SessionEvent, UserBlock } from './events.js';

export interface Mention {
  label: string;
  /** An absolute path, or a URI if `isFile` is false. */
  target: string;
  isFile: boolean;
  /** A 1-based, inclusive range. */
  lines?: [first: string, last: string];
  text?: string;
}

const NOTE_PATTERN =
  /\n\n⟦(@[^\n"]*) is (?:lines (\d+)-(\d+) of )?(the path )?("(?:[^"\\\n]|\\["\\bfnrt]|\\u[\da-f]{4})*")⟧(?:\n(`{3,})\n)?/y;

export function formatMentionNote({ label, target, isFile, lines, text }: Mention): string {
  const description = `${lines ? `lines ${lines.join('-')} of ` : ''}${isFile ? 'the path ' : ''}${JSON.stringify(target)}`;
  return `\n\n⟦${label} is ${description}⟧${text === undefined ? '' : `\n${toCodeBlock(text)}`}`;
}

/** dsh derives the title from the start of a message, which can include part of the notes. */
export const stripMentionNotes = (title: string): string => title.replace(/ ⟦(@.*)?$/s, '');

/** Detects the platform from the format of `path`. */
function toFileUri(path: string): string {
  const slashPath = path.startsWith('/')
    ? `//${path}`
    : path.replaceAll('\\', '/').replace(/^(?=[a-z]:)/i, '///');
  return `file:${encodeURI(slashPath.toWellFormed()).replace(/[#?]/g, encodeURIComponent)}`;
}

interface Link {
  label: string;
  uri: string;
}

/** Parses the notes at the end of `text`. `start` is the offset of the first note. */
function parseNotes(text: string): { start: number; links: Link[] } {
  let start = text.indexOf(NOTE_START);
  let links: Link[] = [];
  for (let offset = start; offset !== -1;) {
    NOTE_PATTERN.lastIndex = offset;
    const [note, label = '', first, last, isFile, quoted = '', fence] = NOTE_PATTERN.exec(text) ?? [];
    const closeIndex = fence
      ? text.indexOf(`\n${fence}`, NOTE_PATTERN.lastIndex - 1)
      : NOTE_PATTERN.lastIndex;
    if (closeIndex === -1) break;
    // biome-ignore lint/suspicious/noControlCharactersInRegex: a JSON string cannot contain control characters.
    if (note && !/[\0-\x1f]/.test(quoted)) {
      const target: string = JSON.parse(quoted);
      const uri = isFile ? toFileUri(target) : target;
      links.push({ label, uri: first ? `${uri}#L${first}:${last}` : uri });
      offset = fence ? closeIndex + 1 + fence.length : closeIndex;
      if (offset === text.length) return { start, links };
    } else {
      offset = start = text.indexOf(NOTE_START, offset + 1);
      links = [];
    }
  }
  return { start: text.length, links: [] };
}

type RawBlock = { type?: string; text?: unknown; data?: unknown; mimeType?: unknown } | null;

/** Returns undefined if a label is missing from `blocks`, which means that the user typed the note. */
function insertLinks(blocks: UserBlock[], links: Link[]): UserBlock[] | undefined {
  let linkIndex = 0;
  const linkedBlocks = blocks.flatMap((block) => {
    if (block.type !== 'text') return block;
    const parts: UserBlock[] = [];
    let offset = 0;
    for (let link = links[linkIndex]; link; link = links[++linkIndex]) {
      const labelIndex = block.text.indexOf(link.label, offset);
      if (labelIndex === -1) break;
      parts.push(
        { type: 'text', text: block.text.slice(offset, labelIndex) },
        { type: 'resource_link', name: link.label.slice(1), uri: link.uri },
      );
      offset = labelIndex + link.label.length;
    }
    return [...parts, { type: 'text', text: block.text.slice(offset) } as const];
  });
  return linkIndex === links.length ? linkedBlocks : undefined;
}

const getBlockText = (block: UserBlock): string =>
  block.type === 'text' ? block.text : block.type === 'image' ? '[image]' : `@${block.name}`;

/** Restores the links and images of a user message from the `content` that dsh has received or logged. */
export function createUserEvent(id: string, content: unknown): Extract<SessionEvent, { type: 'user' }> {
  const blocks: UserBlock[] = [];
  for (const block of (Array.isArray(content) ? content : []) as RawBlock[]) {
    const { type, text, data, mimeType } = block ?? {};
    const lastBlock = blocks.at(-1);
    const blockText = type === 'image' ? '[image]' : type === 'text' && typeof text === 'string' ? text : '';
    if (type === 'image' && typeof data === 'string') blocks.push({ type, data, mimeType: String(mimeType) });
    else if (lastBlock?.type === 'text') lastBlock.text += blockText;
    else blocks.push({ type: 'text', text: blockText });
  }
  const lastBlock = blocks.at(-1);
  const trailingText = lastBlock?.type === 'text' ? lastBlock.text : '';
  const { start, links } = parseNotes(trailingText);
  const typedBlocks = [...blocks.slice(0, -1), { type: 'text', text: trailingText.slice(0, start) } as const];
  const visibleBlocks = ((links.length > 0 && insertLinks(typedBlocks, links)) || blocks).filter(
    getBlockText,
  );
  const isPlain = visibleBlocks.every(({ type }) => type === 'text');
  return {
    type: 'user',
    id,
    text: visibleBlocks.map(getBlockText).join(''),
    ...(!isPlain && { content: visibleBlocks }),
  };
}
