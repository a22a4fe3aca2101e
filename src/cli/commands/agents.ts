import { RowStore } from '../agents/row-store.js';
import { formatTable } from '../agents/table.js';
import { runConversation } from '../conversation/run-conversation.js';
import { EXIT, getErrorMessage } from '../exit.js';
import { printWarning, writeAndFlush } from '../process.js';
import { printListing } from '../sessions/output.js';
import { createDisplay } from '../terminal/display.js';
import { hasTerminal } from '../terminal/input-reader.js';

async function printRows(): Promise<number> {
  const controller = new AbortController();
  const store = new RowStore({
    onChange() {},
    onError: (error) => printWarning(getErrorMessage(error)),
    signal: controller.signal,
  });
  await store.startWatching().finally(() => controller.abort());
  await store.lineCounter.scanRows(store.rows);
  const lines = formatTable(createDisplay(process.stdout), store.rows, Number.POSITIVE_INFINITY);
  if (store.rows.length > 0) await printListing(`${lines.join('\n')}\n`);
  else
    await writeAndFlush(
      process.stderr,
      'No live session or task. `hnx-tap run -w --detach <prompt>` starts one.\n',
    );
  return EXIT.ok;
}

/** `hnx-tap agents`. Without a terminal that can redraw, it prints the list once. */
export function runAgentsCommand(): Promise<number> {
  if (!hasTerminal() || !process.stdout.isTTY || process.env.TERM === 'dumb') return printRows();
  return runConversation({}, async (conversation) => {
    await new (await import('../agents/dashboard.js')).Dashboard(conversation).run();
    return EXIT.ok;
  });
}
