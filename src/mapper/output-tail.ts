const TRUNCATION_MARKER = '[… earlier output not shown]\n';

/**
 * Returns the last `maxChars` characters, with a marker if it truncates. It can be reapplied after more text is
 * appended.
 */
export function getOutputTail(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  // A slice would retain all of `text` in memory, and can start with a lone surrogate.
  return TRUNCATION_MARKER + Buffer.from(text.slice(-maxChars).replace(/^\p{Cs}/u, '')).toString();
}
