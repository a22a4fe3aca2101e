/** The parts of a user request that need a live screen. They are loaded lazily. */

import wrapAnsi from 'wrap-ansi';
import { quoteLines } from './cards.js';
import type { Display } from './display.js';
import { TextField } from './text-field.js';
import type { InputResult, Widget } from './widget.js';

// Wrapping a longer line is slow, so the terminal wraps it instead.
const MAX_WRAPPED_CHARS = 10_000;
const OFFSETS_BY_KEY: Record<string, number> = { up: -1, 'ctrl-p': -1, down: 1, 'ctrl-n': 1 };

export interface MenuOption {
  /** The text with which the menu resolves if this option is selected. */
  answer: string;
  label: string;
}

interface ApprovalMenu {
  prompt: string;
  /** The last option rejects the request. */
  options: MenuOption[];
  hint: string;
  /** If false, the last option is selected initially. */
  isApprovalPreselected: boolean;
  /** Returns the `answer` of the option that `text` names, if any. */
  parseText(text: string): string | undefined;
}

/** Whitespace is preserved, because it is significant in commands and diffs. */
const wrapLine = (line: string, columns: number): string[] =>
  line.length * 2 <= columns || line.length > MAX_WRAPPED_CHARS
    ? [line]
    : wrapAnsi(line, Math.max(2, columns), { hard: true, trim: false }).split('\n');

/** Wraps `lines` at words. The continuation of a quoted line gets a dashed bar, so that it differs from a new line. */
export function wrapRequestLines(display: Display, lines: string[]): string[] {
  const columns = display.stream.columns || 80;
  const [quotePrefix = ''] = quoteLines(display, ['']);
  const continuationPrefix = quotePrefix.replace('│', '┆');
  return lines.flatMap((line) =>
    line.startsWith(quotePrefix)
      ? wrapLine(line.slice(quotePrefix.length), columns - 2).map(
          (row, index) => (index === 0 ? quotePrefix : continuationPrefix) + row,
        )
      : wrapLine(line, columns),
  );
}

/**
 * Creates a widget in which Enter confirms the selected option and Esc rejects. No printable key answers by itself,
 * because it may be the first character of a sentence.
 */
export function createApprovalMenu(menu: ApprovalMenu, onDone: (result: InputResult) => void): Widget {
  const { prompt, options, hint, isApprovalPreselected, parseText } = menu;
  const field = new TextField();
  const rejectionIndex = options.length - 1;
  let selectedIndex = isApprovalPreselected ? 0 : rejectionIndex;

  function findTypedOption(): MenuOption | undefined {
    const text = field.text.normalize('NFKC').trim();
    return /^\d$/.test(text)
      ? options[Number(text) - 1]
      : options.find(({ answer }) => answer === parseText(text));
  }

  function selectTypedOption(): void {
    if (!field.text) return;
    const option = findTypedOption();
    selectedIndex = option ? options.indexOf(option) : rejectionIndex;
  }

  const resolveOption = (index: number): void => onDone({ kind: 'line', text: options[index]?.answer ?? '' });

  return {
    insert(text) {
      field.insert(text);
      selectTypedOption();
    },
    handleKey(name, key) {
      const { text } = field;
      const offset = OFFSETS_BY_KEY[name];
      const isSubmit = name === 'return' || (name === 'enter' && text !== '');
      if (isSubmit && text && !findTypedOption()) onDone({ kind: 'line', text });
      else if (isSubmit) resolveOption(selectedIndex);
      else if (name === 'escape' || (name === 'ctrl-d' && !text)) resolveOption(rejectionIndex);
      else if (name === 'ctrl-c') onDone({ kind: 'interrupt', text });
      else if (offset && !text) selectedIndex = Math.max(0, Math.min(selectedIndex + offset, rejectionIndex));
      else {
        field.applyEditKey(name, key);
        // Deleting a typed rejection must not select the approval.
        if (text && !field.text) selectedIndex = rejectionIndex;
        selectTypedOption();
      }
    },
    renderFrame(display, columns, height) {
      const { applyStyle } = display;
      const optionRows = options.flatMap(({ label }, index) =>
        wrapLine(label, columns - 6).map((row, rowIndex) => {
          const isSelected = index === selectedIndex;
          const prefix = rowIndex > 0 ? '    ' : `${isSelected ? '▸' : ' '} ${index + 1}.`;
          return isSelected ? applyStyle('cyan', `${prefix} ${row}`) : `${prefix} ${row}`;
        }),
      );
      const hintRows = wrapLine(hint, columns - 3).map((row) => applyStyle('dim', `  ${row}`));
      return field.renderFrame(display, prompt, columns, height, [...optionRows, ...hintRows]);
    },
  };
}
