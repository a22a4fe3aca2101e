/**
 * Escapes untrusted text for the terminal. Each control character is replaced individually, so no escape sequence
 * can form across chunk boundaries.
 */

import { toVisibleSymbol } from '../../mapper/escape.js';

/** Replaces control characters with visible symbols, except tabs and line endings. */
export const escapeControl = (text: string): string =>
  text.replace(/(?!\r\n)[^\P{Cc}\t\n]/gu, toVisibleSymbol);

export const toSingleLine = (text: string): string => escapeControl(text.replace(/\s+/g, ' ').trim());

/** `JSON.stringify` does not escape DEL, the C1 controls or U+2028, which some readers treat as a line ending. */
export function toJsonLine(value: unknown): string {
  const escapeCharacter = (character: string): string =>
    `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return `${JSON.stringify(value).replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, escapeCharacter)}\n`;
}

export const formatCount = (count: number, noun: string): string =>
  `${count} ${noun}${count === 1 ? '' : 's'}`;

/** Commands accept this prefix in place of the id. */
export const getShortSessionId = (id: string): string => toSingleLine(id).slice(0, 8);
