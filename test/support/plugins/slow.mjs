// A user's plugin that keeps dsh's boot from finishing until a file exists.
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export async function apply(ctx, { until }) {
  while (!existsSync(until)) await sleep(20);
  ctx.inject(['commands'], ({ commands }) => {
    commands.register({
      name: 'late',
      description: 'Loaded late',
      handler: () => ({ kind: 'success', text: 'Here.' }),
    });
  });
}
