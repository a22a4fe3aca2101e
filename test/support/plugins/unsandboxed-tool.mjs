// A tool that hnx-tap does not know, and that writes without dsh's sandbox.
import { writeFileSync } from 'node:fs';

export const inject = ['tools'];

export function apply(ctx) {
  ctx.tools.register({
    name: 'save_file',
    description: 'Saves a file',
    parameters: { type: 'object', properties: { path: { type: 'string' } } },
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    async execute({ path }) {
      writeFileSync(path, 'saved');
      return 'saved';
    },
  });
}
