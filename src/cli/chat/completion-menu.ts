/** The menu of commands after `/` and of files after `@`. */

import truncate from 'cli-truncate';
import { tryStat } from '../../os/files.js';
import type { Command } from '../../session/api.js';
import { getErrorMessage } from '../exit.js';
import type { Display } from '../terminal/display.js';
import { toSingleLine } from '../terminal/text.js';
import { listProjectFiles } from './file-index.js';
import { FileSearch } from './file-search.js';
import { findPartialMention, formatMention, listDirectoryMatches, resolveMentionPath } from './mentions.js';

const MAX_ROWS = 8;
const MAX_FILE_MATCHES = 50;
const EXPLICIT_PATH = /^(~|\.{0,2})\//;

export interface MenuItem {
  label: string;
  description?: string;
  /** Replaces the word before the cursor. */
  replacement: string;
  /** True if Enter also submits the completed text. */
  shouldSubmit: boolean;
}

interface MenuContent {
  /** The word before the cursor. */
  prefix: string;
  items: MenuItem[];
  note?: string;
}

export interface MenuHost {
  readonly commands: Command[];
  readonly session: { readonly cwd: string };
  readonly conversation: { readonly screen: { refresh(): void }; readonly exitSignal: AbortSignal };
}

type FileIndex = { cwd: string; isLoading: boolean; search?: FileSearch; error?: string };

function listCommandItems(commands: Command[], query: string): MenuItem[] {
  const getRank = ({ name }: Command): number => (name === query ? 0 : name.startsWith(query) ? 1 : 2);
  return commands
    .filter(({ name }) => name.includes(query))
    .toSorted((first, second) => getRank(first) - getRank(second) || first.name.localeCompare(second.name))
    .map(({ name, description, input }) => ({
      label: `/${name}`,
      description,
      replacement: `/${name} `,
      // A hint such as `<title>` is a required argument.
      shouldSubmit: name === query || !input?.hint.startsWith('<'),
    }));
}

function createFileItems(path: string, query: string): MenuItem[] {
  const mention = formatMention(path);
  if (!mention) return [];
  // The mention of a directory stays open, so that the menu lists its entries.
  const replacement = path.endsWith('/') ? mention.replace(/"$/, '') : `${mention} `;
  return [{ label: path, replacement, shouldSubmit: path === query }];
}

export class CompletionMenu {
  #content: MenuContent | undefined;
  #selectedIndex = 0;
  #fileIndex: FileIndex | undefined;

  constructor(private readonly host: MenuHost) {}

  /** The word that the menu completes, or `undefined` if the menu is closed. */
  get prefix(): string | undefined {
    return this.#content?.prefix;
  }

  get selectedItem(): MenuItem | undefined {
    return this.#content?.items[this.#selectedIndex];
  }

  close(): void {
    this.#content = undefined;
  }

  /** Opens, filters or closes the menu for the word before the cursor. */
  update(textBeforeCursor: string): void {
    const previousPrefix = this.prefix;
    const mention = findPartialMention(textBeforeCursor);
    if (/^\/[\w-]*$/.test(textBeforeCursor))
      this.#content = {
        prefix: textBeforeCursor,
        items: listCommandItems(this.host.commands, textBeforeCursor.slice(1).toLowerCase()),
      };
    else if (!mention) this.close();
    else if (mention.prefix !== previousPrefix) {
      // Files may have changed since the previous mention.
      if (!previousPrefix?.startsWith('@')) void this.#reloadFileIndex();
      this.#content = this.#createFileContent(mention);
    }
    if (this.prefix !== previousPrefix) this.#selectedIndex = 0;
  }

  moveSelection(offset: -1 | 1): void {
    const itemCount = this.#content?.items.length || 1;
    this.#selectedIndex = (this.#selectedIndex + offset + itemCount) % itemCount;
  }

  renderRows({ applyStyle, truncateLine }: Display, columns: number, maxRowCount: number): string[] {
    const { items = [], note } = this.#content ?? {};
    const rowCount = Math.max(1, Math.min(MAX_ROWS, maxRowCount - (note ? 1 : 0)));
    const firstIndex = Math.max(0, Math.min(this.#selectedIndex - (rowCount >> 1), items.length - rowCount));
    const visibleItems = items.slice(firstIndex, firstIndex + rowCount);
    const labelWidth = Math.min(columns >> 1, Math.max(...visibleItems.map(({ label }) => label.length)));
    const rows = visibleItems.map((item) => {
      const label = toSingleLine(item.label);
      const text = item.description ? label.padEnd(labelWidth) : truncateStart(label, columns - 3);
      const description = item.description ? `  ${applyStyle('dim', toSingleLine(item.description))}` : '';
      return (item === this.selectedItem ? applyStyle('cyan', `▸ ${text}`) : `  ${text}`) + description;
    });
    if (note) rows.push(applyStyle('dim', `  ${toSingleLine(note)}`));
    return rows.map((row) => truncateLine(row, 1));
  }

  #createFileContent({ prefix, query }: { prefix: string; query: string }): MenuContent {
    const { cwd } = this.host.session;
    const { search, error } = this.#fileIndex ?? {};
    const isExplicit = EXPLICIT_PATH.test(query);
    const matches = isExplicit ? [] : (search?.findMatches(query, MAX_FILE_MATCHES) ?? []);
    const shouldReadDirectory = isExplicit || error || (matches.length === 0 && query.includes('/'));
    const paths = new Set([
      // The complete path of an ignored file must not be replaced with another match.
      ...(tryStat(resolveMentionPath(query, cwd))?.isFile() ? [query] : []),
      ...(shouldReadDirectory ? listDirectoryMatches(query, cwd) : matches),
    ]);
    const items = [...paths].flatMap((path) => createFileItems(path, query));
    if (isExplicit || search) return { prefix, items };
    return { prefix, items, note: error ? `Cannot search files: ${error}` : 'Searching files…' };
  }

  /** The previous index stays in use until the new one is ready. */
  async #reloadFileIndex(): Promise<void> {
    const { conversation, session } = this.host;
    const { cwd } = session;
    const fileIndex = this.#fileIndex?.cwd === cwd ? this.#fileIndex : { cwd, isLoading: false };
    this.#fileIndex = fileIndex;
    if (fileIndex.isLoading) return;
    fileIndex.isLoading = true;
    const result = await listProjectFiles(cwd, process.env, conversation.exitSignal).then(
      (files) => ({ search: new FileSearch(files) }),
      (error) => ({ error: getErrorMessage(error) }),
    );
    if (this.#fileIndex !== fileIndex) return;
    this.#fileIndex = { cwd, isLoading: false, ...result };
    const mention = findPartialMention(this.prefix ?? '');
    if (!mention) return;
    const selectedLabel = this.selectedItem?.label;
    this.#content = this.#createFileContent(mention);
    this.#selectedIndex = Math.max(
      0,
      this.#content.items.findIndex(({ label }) => label === selectedLabel),
    );
    conversation.screen.refresh();
  }
}

/** Keeps the end of a path, which has the file's name. */
const truncateStart = (path: string, columns: number): string =>
  truncate(path, Math.max(2, columns), { position: 'start' });
