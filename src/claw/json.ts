import { hash } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';

export type JsonObject = Record<string, unknown>;

export const isJsonObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const pickKeys = (source: object, keys: string[]): JsonObject =>
  Object.fromEntries(Object.entries(source).filter(([key]) => keys.includes(key)));

/** Stored file names and subagent ids derive from this hash, so its encoding must not change. */
export const hashValues = (...values: unknown[]): string => hash('sha256', JSON.stringify(values));

/** Parses the JSON object at the end of `text`. It may span lines, and log lines may precede it. */
export function parseTrailingObject(text: string): JsonObject | undefined {
  try {
    const value: unknown = JSON.parse(text.slice(text.lastIndexOf('\n{') + 1).trim());
    return isJsonObject(value) ? value : undefined;
  } catch {
    // `text` contains only log lines.
    return undefined;
  }
}

/** Reads regular files only: the model can replace `path` with a FIFO, and reading that would block dsh. */
export const readJsonFile = (path: string): JsonObject | undefined =>
  existsSync(path) && statSync(path).isFile() ? parseTrailingObject(readFileSync(path, 'utf8')) : undefined;
