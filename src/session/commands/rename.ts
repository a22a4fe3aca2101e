import { runStoreOperation, throwSessionNotFound } from '../../dsh/session/store-operations.js';
import { createInvalidParamsError } from '../../transport/json-rpc.js';
import { type BuiltinCommand, toInlineCode } from './command.js';

export const renameCommand: BuiltinCommand = {
  name: 'rename',
  description: 'Set the title of this session',
  input: { hint: '<title>' },
  isAvailable: ({ dsh }) => dsh.supportsStoreOperation('rename'),
  async run({ context, argument }) {
    if (!argument) throw createInvalidParamsError('the title is missing. Use `/rename <title>`.');
    const { dsh, tap, id } = await context.ensureDshSession();
    const title = (await runStoreOperation(dsh, 'rename', id, argument)) ?? throwSessionNotFound(id);
    // The clients receive the `title` event before the reply.
    await tap.request('sync').catch(() => {});
    return `Renamed the session to ${toInlineCode(title)}.`;
  },
};
