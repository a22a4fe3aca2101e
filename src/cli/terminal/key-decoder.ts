/**
 * Splits terminal input into text, pastes and keys. readline's decoder is not used, because it emits the tail of a
 * sequence that it does not know as text.
 */

import type { Key } from 'node:readline';
import { getKeyText, parseKey } from './key-names.js';

const ESC = '\x1b';
const PASTE_START = `${ESC}[200~`;
const PASTE_END = `${ESC}[201~`;
// An ESC that nothing follows within this time is the Escape key.
const ESCAPE_TIMEOUT_MS = 50;
// The time to wait for the rest of a sequence or a paste. `ESC [` and `ESC O` are also Alt-[ and Alt-Shift-O.
const SEQUENCE_TIMEOUT_MS = 500;

// The introducers of OSC, DCS and APC strings, which are a terminal's replies to queries.
const STRING_START = String.raw`(?:\]\d|P[\d>!$+=]|_G)\P{Cc}*`;
const PARTIAL_CSI = String.raw`\[[0-?]*[ -/]*`;
const SEQUENCE_BODIES = [
  // An X10 mouse report, a function key of the Linux console, and a shifted key of rxvt.
  String.raw`\[M\P{Cc}{3}|\[\[[A-E]|\[\d+\$`,
  `${PARTIAL_CSI}[@-~]`,
  String.raw`O[\d;]*[@-~]`,
  String.raw`${STRING_START}(?:\x07|${ESC}\\)`,
  // A sequence that an invalid byte interrupts.
  `${STRING_START}|${PARTIAL_CSI}`,
];
const TOKEN = new RegExp(String.raw`\P{Cc}+|\r\n|${ESC}{1,2}(?:${SEQUENCE_BODIES.join('|')}|.)|.`, 'suy');
const INCOMPLETE_SEQUENCE = new RegExp(
  String.raw`${ESC}{1,2}(?:(?!\[\d+\$)${PARTIAL_CSI}|\[\[|\[M\P{Cc}{0,2}|O[\d;]*|[\]P_]|${STRING_START}${ESC}?)?$`,
  'uy',
);
// What can follow an ESC that has timed out. `O` alone is more likely to start a word.
const DELAYED_SEQUENCE_BODY = /^(?:\[|O[A-DFHMP-S]$)/;

export type InputEvent = { kind: 'text'; text: string; isPasted: boolean } | { kind: 'key'; key: Key };

export class KeyDecoder {
  /** The start of a sequence whose remaining bytes have not arrived. */
  #pendingInput = '';
  /** The text of the current bracketed paste that has not been emitted. It is `undefined` outside a paste. */
  #pastedText: string | undefined;
  #isAfterReturn = false;
  #isAfterEscapeTimeout = false;
  #timer: NodeJS.Timeout | undefined;

  /** `onEvents` receives the events of one read, or of one timeout. */
  constructor(private readonly onEvents: (events: InputEvent[]) => void) {}

  write(chunk: string): void {
    clearTimeout(this.#timer);
    // Ctrl-C recovers from a paste whose end marker was lost.
    if (this.#pastedText === '' && chunk === '\x03') this.#pastedText = undefined;
    const isDelayedBody = this.#isAfterEscapeTimeout && DELAYED_SEQUENCE_BODY.test(chunk);
    let input = (isDelayedBody ? ESC : this.#pendingInput) + chunk;
    if (this.#isAfterReturn) input = input.replace(/^\n/, '');
    this.#isAfterReturn = chunk.endsWith('\r');
    this.#isAfterEscapeTimeout = false;
    this.#pendingInput = '';
    const segments: InputEvent[][] = [];
    while (input) {
      // Each segment has its own list, so that typed text is not merged into a paste.
      const segment: InputEvent[] = [];
      input =
        this.#pastedText === undefined ? this.#readKeys(input, segment) : this.#readPaste(input, segment);
      segments.push(segment);
    }
    const events = segments.flat();
    this.#startTimer();
    if (events.length > 0) this.onEvents(events);
  }

  /** Discards incomplete input. */
  reset(): void {
    clearTimeout(this.#timer);
    this.#pendingInput = '';
    this.#pastedText = undefined;
    this.#isAfterEscapeTimeout = false;
  }

  /** Reads up to the start of a paste, and returns the rest of `input`. */
  #readKeys(input: string, events: InputEvent[]): string {
    for (let index = 0; index < input.length;) {
      INCOMPLETE_SEQUENCE.lastIndex = TOKEN.lastIndex = index;
      if (INCOMPLETE_SEQUENCE.test(input)) {
        this.#pendingInput = input.slice(index);
        break;
      }
      const [token] = TOKEN.exec(input) as RegExpExecArray;
      index += token.length;
      if (token.endsWith(PASTE_START)) {
        this.#pastedText = '';
        return input.slice(index);
      }
      // Without bracketed paste, all pasted lines, and the tabs in them, arrive in one read.
      if (/^[\r\n]/.test(token) && index < input.length) appendText(events, '\n');
      else if (token === '\t' && events.at(-1)?.kind === 'text' && /[\t\P{Cc}]/u.test(input.charAt(index)))
        appendText(events, token);
      else if (!/^\p{Cc}/u.test(token)) appendText(events, token);
      else {
        const key = parseKey(token === '\r\n' ? '\r' : token);
        const text = key && getKeyText(key);
        if (text) appendText(events, text);
        else if (key) events.push({ kind: 'key', key });
      }
    }
    return '';
  }

  /** Reads up to the end of the paste, and returns the rest of `input`. */
  #readPaste(input: string, events: InputEvent[]): string {
    const endIndex = input.indexOf(PASTE_END);
    if (endIndex >= 0) {
      events.push(...createPasteEvents(this.#pastedText + input.slice(0, endIndex)));
      this.#pastedText = undefined;
      return input.slice(endIndex + PASTE_END.length);
    }
    const suffix = input.slice(Math.max(0, input.lastIndexOf(ESC)));
    if (PASTE_END.startsWith(suffix)) this.#pendingInput = suffix;
    this.#pastedText += input.slice(0, input.length - this.#pendingInput.length);
    return '';
  }

  #startTimer(): void {
    const setTimer = (timeoutMs: number, onTimeout: () => void): void => {
      this.#timer = setTimeout(onTimeout, timeoutMs).unref();
    };
    const pastedText = this.#pastedText;
    const body = this.#pendingInput.replaceAll(ESC, '');
    if (pastedText !== undefined)
      setTimer(SEQUENCE_TIMEOUT_MS, () => {
        this.#pastedText = '';
        this.onEvents(createPasteEvents(pastedText));
      });
    else if (this.#pendingInput && !body)
      setTimer(ESCAPE_TIMEOUT_MS, () => {
        this.#pendingInput = '';
        this.#isAfterEscapeTimeout = true;
        setTimer(SEQUENCE_TIMEOUT_MS, () => this.reset());
        this.onEvents([{ kind: 'key', key: { name: 'escape' } }]);
      });
    // A CSI sequence with parameters is unambiguous, so it has no timeout.
    else if (body && !/^\[[0-?]/.test(body)) setTimer(SEQUENCE_TIMEOUT_MS, () => this.reset());
  }
}

const createPasteEvents = (text: string): InputEvent[] =>
  text ? [{ kind: 'text', text: text.replace(/\r\n?/g, '\n'), isPasted: true }] : [];

/** Merges adjacent text, so that a paste without brackets causes one insertion. */
function appendText(events: InputEvent[], text: string): void {
  const lastEvent = events.at(-1);
  const isNewline = text === '\n';
  if (lastEvent?.kind !== 'text') {
    events.push({ kind: 'text', text, isPasted: isNewline });
    return;
  }
  // A backslash before Enter continues the line.
  if (isNewline && lastEvent.text.endsWith('\\')) lastEvent.text = lastEvent.text.slice(0, -1);
  lastEvent.text += text;
  lastEvent.isPasted ||= isNewline || text === '\t';
}
