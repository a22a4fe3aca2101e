const CONTROL_PICTURES_OFFSET = 0x2400;

/** Returns a printable replacement for `character`: a Unicode control picture, or `<U+XXXX>`. */
export function toVisibleSymbol(character: string): string {
  const code = character.codePointAt(0) as number;
  if (code < 0x20) return String.fromCharCode(CONTROL_PICTURES_OFFSET + code);
  return `<U+${code.toString(16).toUpperCase().padStart(4, '0')}>`;
}

/** Escapes control, invisible and bidirectional characters, so that an approval shows the exact text. */
export const escapeInvisible = (text: string): string =>
  text.replace(/(?![\t\n])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, toVisibleSymbol);
