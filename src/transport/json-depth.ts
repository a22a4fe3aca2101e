/** `JSON.parse` takes any depth, but `JSON.stringify` overflows the stack at a few thousand levels. */
export const MAX_JSON_DEPTH = 500;

function exceedsDepth(value: unknown, maxDepth: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return maxDepth === 0 || Object.values(value).some((child) => exceedsDepth(child, maxDepth - 1));
}

/** Like `JSON.parse`, but throws a `RangeError` for nesting deeper than `MAX_JSON_DEPTH`. */
export function parseJson(text: string): unknown {
  const value = JSON.parse(text);
  if (text.length > 2 * MAX_JSON_DEPTH && exceedsDepth(value, MAX_JSON_DEPTH)) {
    throw new RangeError(`the JSON is nested more than ${MAX_JSON_DEPTH} levels deep`);
  }
  return value;
}
