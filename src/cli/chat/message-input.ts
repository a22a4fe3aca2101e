import type { Key } from 'node:readline';
import type { Conversation } from '../conversation/conversation.js';
import { EXIT, getErrorMessage } from '../exit.js';
import type { Display } from '../terminal/display.js';
import type { Frame } from '../terminal/live-region.js';
import { toSingleLine } from '../terminal/text.js';
import { TextField } from '../terminal/text-field.js';
import type { Widget } from '../terminal/widget.js';
import { CompletionMenu, type MenuHost } from './completion-menu.js';
import { editInExternalEditor } from './external-editor.js';
import type { PromptHistory } from './history.js';
import { collapsePaste } from './pastes.js';
import { PlaceholderTable, SHELL_PREFIX } from './placeholders.js';

// A second Ctrl-C within this time quits.
const QUIT_TIMEOUT_MS = 2000;
const NEWLINE_KEYS = /^(enter|(shift|meta|ctrl)-return|ctrl-j)$/;
const DIRECTIONS_BY_KEY: Record<string, -1 | 1> = { up: -1, 'ctrl-p': -1, down: 1, 'ctrl-n': 1 };

/** The part of the chat that the input widget uses. */
export interface MessageInputHost extends MenuHost {
  readonly conversation: Conversation;
  readonly history: Pick<PromptHistory, 'prompts'>;
  /** Rows to show above the input line. */
  readonly queuedRows: string[];
  /** Returns the styled line to show below the input line. */
  getFooter(display: Display, columns: number): string;
  cycleMode(): void;
  /**
   * `isShellCommand` is true only if the user typed the `!` at the start of `text`. `visibleText` is `text` without
   * its collapsed pastes.
   */
  submit(text: string, delivery: 'steer' | 'queue', isShellCommand: boolean, visibleText: string): void;
  popQueuedMessage(): string | undefined;
  showLatestCard(): void;
}

/** The chat's input widget. It stays open for the whole chat. */
export class MessageInput implements Widget {
  readonly hasTopMargin = true;
  readonly isLowPriority = true;
  readonly #placeholders = new PlaceholderTable();
  readonly #field = new TextField((character) => this.#placeholders.getLabel(character));
  readonly #menu: CompletionMenu;
  /** The menu item on the screen. Enter never accepts an item that the user cannot have seen. */
  #drawnItemLabel: string | undefined;
  /** The index of the history entry in the field, and the draft that it replaced. */
  #recalled: { index: number; draft: string } | undefined;
  /** Set during a Ctrl-R search. `matchIndex` is 0 for the newest match. */
  #search: { query: TextField; matchIndex: number } | undefined;
  /** The history does not record which entries were typed, so only these are recalled as shell commands. */
  readonly #typedShellCommands = new Set<string>();
  /** The field text of each submitted message with a collapsed paste, which stays collapsed when it is recalled. */
  readonly #collapsedDraftsByText = new Map<string, string>();
  /** Set while a second Ctrl-C would quit. */
  #quitTimer: NodeJS.Timeout | undefined;
  #isEditorOpen = false;

  constructor(private readonly chat: MessageInputHost) {
    this.#menu = new CompletionMenu(chat);
  }

  get hasDraft(): boolean {
    return this.#field.text !== '';
  }

  get #isShellCommand(): boolean {
    return this.#field.text.startsWith(SHELL_PREFIX);
  }

  /** Prepends unsent `messages` to the draft. */
  restoreMessages(messages: string[]): void {
    if (messages.length === 0) return;
    const drafts = messages.map((message) => this.#getDraft(message));
    this.#field.setText([...drafts, this.#field.text].filter(Boolean).join('\n'));
    this.#menu.close();
  }

  insert(text: string, isPasted: boolean): void {
    this.#cancelQuit();
    if (this.#search) {
      this.#search.matchIndex = 0;
      this.#search.query.insert(text);
      return;
    }
    const before = this.#field.textBeforeCursor;
    // A shell command is shown in full.
    if (isPasted && !this.#isShellCommand)
      this.#field.insert(collapsePaste(text, before, this.chat.session.cwd, this.#placeholders));
    // Without bracketed paste, a `!` that arrives together with other text may have been pasted.
    else if (!isPasted && !before && text === '!') this.#field.insert(SHELL_PREFIX);
    else this.#field.insert(this.#placeholders.escapeText(text));
    if (isPasted) this.#menu.close();
    else this.#updateMenu();
  }

  handleKey(name: string, key: Key): void {
    const isQuitPending = this.#quitTimer !== undefined;
    this.#cancelQuit();
    if (this.#search && this.#handleSearchKey(this.#search, name, key)) return;
    if (this.#handleMenuKey(name)) return;
    const field = this.#field;
    const { conversation } = this.chat;
    const direction = DIRECTIONS_BY_KEY[name];
    if (name === 'return' && field.textBeforeCursor.endsWith('\\'))
      field.setText(`${field.textBeforeCursor.slice(0, -1)}\n`, field.textAfterCursor);
    else if (name === 'return') this.#submit('steer');
    else if (NEWLINE_KEYS.test(name)) field.insert('\n');
    else if (name === 'tab') this.#handleTab();
    else if (name === 'shift-tab') this.chat.cycleMode();
    else if (direction) this.#moveVertically(direction);
    else if (name === 'ctrl-r') this.#search = { query: new TextField(), matchIndex: 0 };
    else if (name === 'ctrl-g') void this.#openEditor();
    else if (name === 'ctrl-c' && field.text) this.#clear();
    else if (name === 'ctrl-c' && conversation.isIdle && !isQuitPending) this.#startQuitTimer();
    else if (name === 'ctrl-c') conversation.interrupt();
    else if (name === 'escape') conversation.cancel();
    else if (name === 'ctrl-o') this.chat.showLatestCard();
    else if (name === 'ctrl-d' && !field.text) conversation.quit(EXIT.ok);
    else field.applyEditKey(name, key);
    // A recalled entry does not open the menu, which would capture Up and Down.
    if (name === 'backspace' || this.#menu.prefix !== undefined) this.#updateMenu();
  }

  renderFrame(display: Display, columns: number, height: number): Frame {
    const { applyStyle, truncateLine } = display;
    const formatNote = (text: string): string =>
      applyStyle('dim', truncateLine(`  ${toSingleLine(text.slice(0, 1000))}`, 1));
    if (this.#search) {
      const match = this.#findMatches()[this.#search.matchIndex];
      const row = match
        ? truncateLine(`› ${toSingleLine(match.slice(0, 1000))}`, 1)
        : formatNote('No matching prompt.');
      return this.#search.query.renderFrame(display, 'search:', columns, height, [row]);
    }
    const notes = [...this.chat.queuedRows, this.#getHint() ?? []].flat().map(formatNote);
    const { rows, caret } = this.#field.renderFrame(display, '›', columns, height, notes);
    // At most half of the screen is used, because reflow adds rows when the width decreases.
    const menuRows = this.#menu.renderRows(display, columns, Math.ceil(height / 2) - rows.length);
    this.#drawnItemLabel = this.#menu.selectedItem?.label;
    const footer = menuRows.length === 0 && this.chat.getFooter(display, columns);
    return { rows: [...rows, ...(footer ? [truncateLine(footer, 1)] : menuRows)], caret };
  }

  #getHint(): string | undefined {
    if (this.#quitTimer) return 'Press Ctrl-C again to quit';
    if (this.#isShellCommand) return 'Enter runs this in your shell';
    if (this.#field.text.startsWith('!')) return 'This is a message. Retype the ! to run it in your shell';
    const canSteer = !this.chat.conversation.isIdle && this.hasDraft && !this.#menu.selectedItem;
    return canSteer ? 'Enter steers this turn · Tab queues for after it' : undefined;
  }

  #startQuitTimer(): void {
    this.#quitTimer = setTimeout(() => {
      this.#cancelQuit();
      this.chat.conversation.screen.refresh();
    }, QUIT_TIMEOUT_MS).unref();
  }

  #cancelQuit(): void {
    clearTimeout(this.#quitTimer);
    this.#quitTimer = undefined;
  }

  #clear(): void {
    this.#field.setText('');
    this.#recalled = undefined;
    this.#menu.close();
  }

  #submit(delivery: 'steer' | 'queue'): void {
    const draft = this.#field.text;
    const text = this.#placeholders.expandText(draft);
    const visibleText = this.#placeholders.expandVisibleText(draft);
    const isShellCommand = this.#isShellCommand;
    if (isShellCommand) this.#typedShellCommands.add(text);
    else if (visibleText !== text)
      // The history stores a message that starts with `!` with a leading space.
      this.#collapsedDraftsByText.set(text, draft).set(` ${text}`, ` ${draft}`);
    this.#clear();
    if (text.trim()) this.chat.submit(text, delivery, isShellCommand, visibleText);
  }

  #getDraft(message: string): string {
    return this.#collapsedDraftsByText.get(message) ?? this.#placeholders.escapeText(message);
  }

  async #openEditor(): Promise<void> {
    if (this.#isEditorOpen) return;
    this.#isEditorOpen = true;
    const { conversation } = this.chat;
    try {
      await conversation.inputReader.withReleasedTerminal(async () => {
        const draft = this.#field.text;
        const text = this.#placeholders.expandText(draft);
        this.#clear();
        let editedText = text;
        try {
          editedText = await editInExternalEditor(text, process.env, conversation.exitSignal);
        } finally {
          // A turn that has failed meanwhile restores its queued messages to the field.
          const newDraft = editedText === text ? draft : this.#placeholders.escapeText(editedText);
          this.#field.setText([this.#field.text, newDraft].filter(Boolean).join('\n'));
        }
      });
    } catch (error) {
      conversation.printMessage('red', `hnx-tap: ${getErrorMessage(error)}`);
    }
    this.#isEditorOpen = false;
  }

  #updateMenu(): void {
    const { textBeforeCursor: before, textAfterCursor: after } = this.#field;
    const isInsideCommandName = /^\/\S*$/.test(before) && /^\S/.test(after);
    if (this.#isShellCommand || this.#search || isInsideCommandName) this.#menu.close();
    else this.#menu.update(before);
  }

  /** Returns true if the key was consumed. */
  #handleMenuKey(name: string): boolean {
    const { prefix, selectedItem } = this.#menu;
    const direction = DIRECTIONS_BY_KEY[name];
    if (!prefix || !selectedItem) return false;
    if (direction) this.#menu.moveSelection(direction);
    else if (name === 'escape') this.#menu.close();
    else if (name === 'return' && selectedItem.label === this.#drawnItemLabel) {
      if (selectedItem.shouldSubmit) this.#replaceWord(prefix, selectedItem.replacement.trimEnd());
      else this.#replaceWord(prefix, selectedItem.replacement);
      return !selectedItem.shouldSubmit;
    } else return false;
    return true;
  }

  #replaceWord(prefix: string, replacement: string): void {
    const { textBeforeCursor: before, textAfterCursor: after } = this.#field;
    this.#field.setText(before.slice(0, -prefix.length) + this.#placeholders.escapeText(replacement), after);
    this.#updateMenu();
  }

  #handleTab(): void {
    this.#updateMenu();
    const { prefix, selectedItem } = this.#menu;
    if (prefix && selectedItem) this.#replaceWord(prefix, selectedItem.replacement);
    else if (!prefix && !this.chat.conversation.isIdle) this.#submit('queue');
  }

  #recallText(text: string): void {
    this.#field.setText(
      this.#typedShellCommands.has(text)
        ? SHELL_PREFIX + this.#placeholders.escapeText(text.slice(1))
        : this.#getDraft(text),
    );
    this.#menu.close();
  }

  #moveVertically(direction: -1 | 1): void {
    const field = this.#field;
    const { prompts } = this.chat.history;
    const { index = -1, draft = field.text } = this.#recalled ?? {};
    // One key press skips an unedited multi-line history entry.
    if (this.#placeholders.expandText(field.text) !== prompts[index] || field.textAfterCursor)
      if (field.moveLine(direction)) return;
    const queued = direction < 0 && !field.text ? this.chat.popQueuedMessage() : undefined;
    const nextIndex = queued ? -1 : index - direction;
    const text = queued ?? prompts[nextIndex];
    if (text !== undefined) this.#recallText(text);
    else if (nextIndex === -1) field.setText(draft);
    else return;
    this.#recalled = nextIndex === -1 ? undefined : { index: nextIndex, draft };
  }

  #findMatches(): string[] {
    const query = this.#search?.query.text.toLowerCase() ?? '';
    return this.chat.history.prompts.filter((prompt) => prompt.toLowerCase().includes(query));
  }

  /** Returns true if the key was consumed. A key that ends the search without aborting it accepts the match. */
  #handleSearchKey(search: { query: TextField; matchIndex: number }, name: string, key: Key): boolean {
    if (name === 'ctrl-r')
      search.matchIndex = Math.max(0, Math.min(search.matchIndex + 1, this.#findMatches().length - 1));
    else if (/^(backspace|ctrl-[uw])$/.test(name)) {
      search.query.applyEditKey(name, key);
      search.matchIndex = 0;
    } else {
      const match = this.#findMatches()[search.matchIndex];
      const isAbort = /^(escape|ctrl-[cg])$/.test(name);
      if (match && !isAbort) this.#recallText(match);
      this.#search = undefined;
      return isAbort || name === 'return' || name === 'tab';
    }
    return true;
  }
}
