/** Converts one control character or escape sequence to a key, in readline's representation. */

import type { Key } from 'node:readline';

const ESC = '\x1b';
const NAMES_BY_CODE_POINT: Record<number, string> = {
  8: 'backspace',
  9: 'tab',
  10: 'enter',
  13: 'return',
  27: 'escape',
  127: 'backspace',
  // The keypad's Enter in the kitty keyboard protocol.
  57414: 'return',
};
const NAMES_BY_FINAL_BYTE: Record<string, string> = {
  A: 'up',
  B: 'down',
  C: 'right',
  D: 'left',
  F: 'end',
  H: 'home',
};
/** The keys that are encoded as `CSI number ~`. */
const NAMES_BY_NUMBER: Record<number, string> = {
  1: 'home',
  3: 'delete',
  4: 'end',
  5: 'pageup',
  6: 'pagedown',
  7: 'home',
  8: 'end',
};
const KEY_RELEASE_EVENT = '3';

/** `modifiers` is 1 plus a bit mask: 1 for Shift, 2 for Alt, 4 for Ctrl and 8 for Meta. */
function createKey(name: string | undefined, modifiers = 1): Key | undefined {
  const mask = modifiers - 1;
  if (!name) return undefined;
  return { name, shift: Boolean(mask & 1), meta: Boolean(mask & 10), ctrl: Boolean(mask & 4) };
}

function parseCodePoint(codePoint: number, modifiers: number): Key | undefined {
  const isPrintableAscii = codePoint >= 0x20 && codePoint < 0x7f;
  const name = isPrintableAscii ? String.fromCodePoint(codePoint).toLowerCase() : undefined;
  return createKey(name ?? NAMES_BY_CODE_POINT[codePoint], modifiers);
}

/** `body` is a CSI or SS3 sequence without its ESC. */
function parseControlSequence(body: string): Key | undefined {
  if (body === '[Z') return createKey('tab', 2);
  // Konsole's default encoding of Shift-Enter.
  if (body === 'OM') return createKey('return', 2);
  // rxvt's encoding of Ctrl-Right and Ctrl-Left.
  if (body === 'Oc' || body === 'Od') return createKey(body === 'Oc' ? 'right' : 'left', 5);
  const [, parameters = '', finalByte = ''] = /^[[O]([\d;:]*)(.)$/.exec(body) ?? [];
  const [[first] = [], [second, event] = [], [third] = []] = parameters
    .split(';')
    .map((parameter) => parameter.split(':'));
  const modifiers = Number(second || 1);
  if (event === KEY_RELEASE_EVENT) return undefined;
  if (finalByte === 'u') return parseCodePoint(Number(first), modifiers);
  if (finalByte !== '~') return createKey(NAMES_BY_FINAL_BYTE[finalByte], modifiers);
  // xterm's modifyOtherKeys encoding.
  if (first === '27') return parseCodePoint(Number(third), modifiers);
  return createKey(NAMES_BY_NUMBER[Number(first)], modifiers);
}

/** Returns `undefined` for an unknown sequence. */
export function parseKey(sequence: string): Key | undefined {
  if (sequence.length === 1) {
    const codePoint = sequence.charCodeAt(0);
    const isCtrlLetter = codePoint <= 26 && !NAMES_BY_CODE_POINT[codePoint];
    return isCtrlLetter ? parseCodePoint(codePoint + 0x60, 5) : parseCodePoint(codePoint, 1);
  }
  const body = sequence.slice(1);
  if (body.length > 1 && !body.startsWith(ESC)) return parseControlSequence(body);
  const key = parseKey(body);
  return key && { ...key, meta: true };
}

/** Returns the character that `key` types, if any. Some terminals encode Shift-Space as a sequence, for example. */
export function getKeyText({ name = '', ctrl, meta, shift }: Key): string | undefined {
  if (name.length !== 1 || ctrl || meta) return undefined;
  return shift ? name.toUpperCase() : name;
}

/** Returns the name that widgets match, such as `ctrl-r`, `meta-return` or `shift-tab`. */
export function formatKeyName({ name = '', ctrl, meta, shift }: Key): string {
  if (name === 'escape') return name;
  if (ctrl || meta) return `${ctrl ? 'ctrl' : 'meta'}-${name}`;
  return shift && (name === 'return' || name === 'tab') ? `shift-${name}` : name;
}
