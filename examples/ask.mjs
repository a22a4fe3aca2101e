// Streams one answer: node ask.mjs "Why is the sky blue?"
import { openChannel } from 'hnx-tap';

const channel = await openChannel({
  // Refusing is also the default. Return true to allow a call once.
  onPermission: ({ call, reason }) => {
    console.error(`Refused ${JSON.stringify(call.title)}: ${JSON.stringify(reason)}`);
    return false;
  },
});
try {
  const session = await channel.newSession();
  const turn = session.prompt(process.argv[2] ?? 'Say hello.', { signal: AbortSignal.timeout(120_000) });
  for await (const event of turn) {
    if (event.type === 'text') process.stdout.write(event.text);
    if (event.type === 'retract') console.log(`\n[discarded: ${event.reason}]`);
    if (event.type === 'tool_result') console.log(`\n[${event.call.status}: ${event.call.title}]`);
  }
  console.log(`\n[${(await turn.result).stopReason}]`);
} finally {
  await channel.close();
}
