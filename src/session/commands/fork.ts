import { forkInDsh } from '../host/fork-session.js';
import type { BuiltinCommand } from './command.js';

export const forkCommand: BuiltinCommand = {
  name: 'fork',
  description: 'Copy the conversation so far into a new session',
  isAvailable: ({ dsh }) => dsh.supportsStoreOperation('fork'),
  async run({ context, argument }) {
    if (argument) return '`/fork` takes no argument, so nothing was forked.';
    const { dsh, id } = await context.ensureDshSession();
    const branch = await forkInDsh(dsh, id);
    const text = `Forked. An editor's thread stays in the original: open the copy from the editor's history, or with \`hnx-tap chat --resume ${branch}\`.`;
    return { text, branch };
  },
};
