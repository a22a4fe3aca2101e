import type { Conversation } from '../conversation/conversation.js';
import { getErrorMessage, UsageError } from '../exit.js';
import { toSingleLine } from '../terminal/text.js';
import { TextField } from '../terminal/text-field.js';
import type { Widget } from '../terminal/widget.js';

const MAX_ROWS = 10;
const OFFSETS_BY_KEY: Record<string, number> = {
  up: -1,
  'ctrl-p': -1,
  down: 1,
  'ctrl-n': 1,
  pageup: -MAX_ROWS,
  pagedown: MAX_ROWS,
};

export interface Choice<T> {
  label: string;
  /** A short column before the label. */
  note: string;
  value: T;
}

/** Resolves with a snippet for each value whose content matches `query`. */
export type ContentSearch<T> = (query: string) => Promise<Map<T, string>>;

interface PickerOptions<T> {
  title: string;
  choices: Choice<T>[];
  searchContent?: ContentSearch<T>;
  /** Called when `searchContent` has changed the rows. */
  onUpdate(): void;
  onDone(value: T | undefined): void;
}

export function createPicker<T>({
  title,
  choices,
  searchContent,
  onUpdate,
  onDone,
}: PickerOptions<T>): Widget {
  const filter = new TextField();
  let query = '';
  let matches = choices;
  let snippets = new Map<T, string>();
  let selectedIndex = 0;
  let isSearching = false;
  let searchError = '';

  /** Runs one search at a time, and discards the result if `query` has changed in the meantime. */
  async function addContentMatches(): Promise<void> {
    if (!searchContent || isSearching || !query) return;
    const searchedQuery = query;
    isSearching = true;
    const [result] = await Promise.allSettled([searchContent(searchedQuery)]);
    isSearching = false;
    if (query !== searchedQuery) void addContentMatches();
    else if (result.status === 'rejected') searchError = toSingleLine(getErrorMessage(result.reason));
    else {
      snippets = result.value;
      // Content matches are appended, so that the selected row does not change.
      matches = [...new Set([...matches, ...choices.filter(({ value }) => snippets.has(value))])];
    }
    onUpdate();
  }

  function applyFilter(): void {
    if (filter.text.trim() === query) return;
    query = filter.text.trim();
    const words = query.toLowerCase().split(/\s+/);
    matches = choices.filter(({ label, note }) =>
      words.every((word) => `${note} ${label}`.toLowerCase().includes(word)),
    );
    snippets = new Map();
    searchError = '';
    selectedIndex = 0;
    void addContentMatches();
  }
  return {
    hasTopMargin: true,
    insert(text) {
      filter.insert(text);
      applyFilter();
    },
    handleKey(name, key) {
      const offset = OFFSETS_BY_KEY[name];
      if (offset) selectedIndex = Math.max(0, Math.min(selectedIndex + offset, matches.length - 1));
      else if (/^(escape|ctrl-[cd])$/.test(name)) onDone(undefined);
      else if (name !== 'return') {
        filter.applyEditKey(name, key);
        applyFilter();
      } else if (matches[selectedIndex]) onDone(matches[selectedIndex]?.value);
    },
    renderFrame(display, columns, height) {
      const { applyStyle, truncateLine } = display;
      const linesPerChoice = snippets.size > 0 ? 2 : 1;
      const rowCount = Math.max(1, Math.floor(Math.min(MAX_ROWS, (height >> 1) - 1) / linesPerChoice));
      const firstIndex = Math.max(0, Math.min(selectedIndex - (rowCount >> 1), matches.length - rowCount));
      const rows = matches.slice(firstIndex, firstIndex + rowCount).flatMap(({ label, note, value }, row) => {
        const text = `${applyStyle('dim', note)}  ${toSingleLine(label)}`;
        const line =
          firstIndex + row === selectedIndex
            ? `${applyStyle('cyan', '▸')} ${applyStyle('bold', text)}`
            : `  ${text}`;
        const snippet = snippets.get(value);
        return snippet
          ? [line, ' '.repeat(note.length + 4) + applyStyle('dim', toSingleLine(snippet))]
          : line;
      });
      const position = `${Math.min(selectedIndex + 1, matches.length)} of ${matches.length}`;
      const status = isSearching ? 'searching…' : searchError && `cannot search: ${searchError}`;
      const hints = [position, status, '↑ ↓ Enter Esc'].filter(Boolean).join(' · ');
      const heading = `${applyStyle('bold', title)} ${applyStyle('dim', hints)}`;
      return filter.renderFrame(
        display,
        'filter:',
        columns,
        height,
        [heading, ...rows].map((row) => truncateLine(row, 1)),
      );
    },
  };
}

/** Shows a filterable list below the conversation. Resolves with `undefined` if the user dismisses it. */
export function pickChoice<T>(
  conversation: Conversation,
  title: string,
  choices: Choice<T>[],
  searchContent?: ContentSearch<T>,
): Promise<T | undefined> {
  if (!conversation.screen.isLive)
    throw new UsageError("this terminal cannot show a picker. Pass the selection as the command's argument.");
  return conversation.inputReader.runWidget<T | undefined>(
    (onDone) =>
      createPicker({ title, choices, searchContent, onUpdate: () => conversation.screen.refresh(), onDone }),
    conversation.exitSignal,
  );
}
