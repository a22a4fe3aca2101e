/**
 * A placeholder is one private-use character in the input field that stands for other text. Editing cannot split
 * it, and it keeps its meaning when it is moved, cut or restored.
 */

/** Stands for a `!` that the user typed at the start of the message, as opposed to a pasted one. */
export const SHELL_PREFIX = '\u{10f000}';

const FIRST_CODE_POINT = 0x10f001;
const MAX_PLACEHOLDER_COUNT = 4000;
const PLACEHOLDER = /[\u{10f000}-\u{10ffff}]/gu;

export class PlaceholderTable {
  readonly #entries = new Map([[SHELL_PREFIX, { label: '!', text: '!', isHidden: false }]]);

  /**
   * Returns the character that stands for `text`, or `text` itself if the table is full. `isHidden` means that the
   * label does not identify `text`.
   */
  add(text: string, formatLabel: (sequenceNumber: number) => string, { isHidden = false } = {}): string {
    const sequenceNumber = this.#entries.size;
    if (sequenceNumber > MAX_PLACEHOLDER_COUNT) return text;
    const character = String.fromCodePoint(FIRST_CODE_POINT + sequenceNumber - 1);
    this.#entries.set(character, { label: formatLabel(sequenceNumber), text, isHidden });
    return character;
  }

  /** Replaces the characters of `text` that are in the placeholder range, so that they cannot act as placeholders. */
  escapeText(text: string): string {
    return text.replace(PLACEHOLDER, (character) => this.add(character, () => '\ufffd'));
  }

  getLabel(character: string): string | undefined {
    return this.#entries.get(character)?.label;
  }

  expandText(text: string): string {
    return text.replace(PLACEHOLDER, (character) => this.#entries.get(character)?.text ?? character);
  }

  /** Like `expandText`, but replaces hidden text with a line break, which no mention or command name can span. */
  expandVisibleText(text: string): string {
    return this.expandText(
      text.replace(PLACEHOLDER, (character) => (this.#entries.get(character)?.isHidden ? '\n' : character)),
    );
  }
}
