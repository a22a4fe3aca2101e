const MAX_LABEL_LENGTH = 60;

/** Returns the start of `prompt` as a single line. */
export function createLabel(prompt: string): string {
  const line = prompt
    .trimStart()
    .slice(0, 4 * MAX_LABEL_LENGTH)
    .replace(/\s+/g, ' ')
    .trim();
  return line.length > MAX_LABEL_LENGTH ? `${line.slice(0, MAX_LABEL_LENGTH).toWellFormed()}…` : line;
}
