// Mounts the real tap plugin late, as a slow import would.
export function apply(ctx, { delayMs }) {
  setTimeout(async () => (await import('../../../dist/plugin.mjs')).apply(ctx), delayMs);
}
