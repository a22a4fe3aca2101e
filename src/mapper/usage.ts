import type { SessionEvent, Usage } from './events.js';

const TOKEN_COUNT_FIELDS = [
  'inputTokens',
  'outputTokens',
  'cacheReadTokens',
  'cacheWriteTokens',
  'reasoningTokens',
] as const;

/** Returns the token usage in `event`, which can be a subagent's event. */
export function getUsage(event: SessionEvent): Usage | undefined {
  if (event.type === 'subagent') return getUsage(event.event);
  return event.type === 'usage' ? event : undefined;
}

/** Returns the sum of `total` and the usage in `event`. A count that neither has stays undefined. */
export function addUsage(total: Usage | undefined, event: SessionEvent): Usage | undefined {
  const usage = getUsage(event);
  if (!usage) return total;
  const sum: Usage = { inputTokens: 0, outputTokens: 0, ...total };
  for (const name of TOKEN_COUNT_FIELDS)
    if (usage[name] !== undefined) sum[name] = (sum[name] ?? 0) + usage[name];
  return sum;
}

/** dsh's `inputTokens` excludes cached tokens. This total includes them. */
export const getTotalInputTokens = ({
  inputTokens,
  cacheReadTokens = 0,
  cacheWriteTokens = 0,
}: Usage): number => inputTokens + cacheReadTokens + cacheWriteTokens;

/** In ACP's `Usage`, the input includes cached tokens, and the output includes reasoning tokens. */
export const toAcpUsage = (usage: Usage): object => ({
  totalTokens: getTotalInputTokens(usage) + usage.outputTokens,
  inputTokens: getTotalInputTokens(usage),
  outputTokens: usage.outputTokens,
  thoughtTokens: usage.reasoningTokens,
  cachedReadTokens: usage.cacheReadTokens,
  cachedWriteTokens: usage.cacheWriteTokens,
});
