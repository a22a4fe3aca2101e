/**
 * `npm run demo`: sends one prompt to dsh on the scripted model, directly and through hnx-tap, and prints both replies
 * live.
 */
import { fileURLToPath } from 'node:url';
import { installSelectedDsh } from '../fixtures/dsh/install.js';
import { createHome } from '../fixtures/home.js';
import { RawClient } from '../fixtures/raw-client.js';
import { startModel } from '../src/self-test/model/server.js';

const WORD_INTERVAL_MS = 40;
const REPLY =
  'The model writes this answer word by word. Plain dsh buffers all of it until the last word ' +
  'is committed, and then sends it in one burst. Through hnx-tap the same dsh shows each word as it is ' +
  'written, exactly once, because a small plugin forwards the events of its event bus.';
const words = REPLY.split(/(?<= )/);

const dsh = await installSelectedDsh();
const model = await startModel();
const home = createHome({ dsh, modelUrl: model.url });

/** Returns the milliseconds from the prompt to the first text. */
async function measureFirstToken(title: string, command: string[]): Promise<number> {
  const client = new RawClient(command, { cwd: home.project, env: home.env });
  try {
    await client.initialize();
    const sessionId = await client.newSession(home.project);
    const prompt = model.script(words.flatMap((word) => [word, { pauseMs: WORD_INTERVAL_MS }]));
    console.log(`── ${title}`);
    const start = performance.now();
    let firstTokenMs: number | undefined;
    client.on('message', ({ params }) => {
      if (params?.update?.sessionUpdate !== 'agent_message_chunk') return;
      firstTokenMs ??= performance.now() - start;
      process.stdout.write(params.update.content.text);
    });
    await client.prompt(sessionId, prompt);
    if (firstTokenMs === undefined) throw new Error(`No text arrived.\n${client.stderr}`);
    console.log(
      `\n   first token after ${firstTokenMs.toFixed(0)} ms; chunks: ${client.getUpdates(sessionId, 'agent_message_chunk').length}\n`,
    );
    return firstTokenMs;
  } finally {
    await client.stop();
  }
}

try {
  const agent = `dsh ${dsh.version}`;
  const cli = fileURLToPath(new URL('../dist/cli.js', import.meta.url));
  const plainMs = await measureFirstToken(`${agent}, plain`, [...dsh.command, '--profile', 'acp']);
  const tappedMs = await measureFirstToken(`${agent} through hnx-tap`, [process.execPath, cli, 'acp']);
  console.log(`The first token came ${(plainMs / tappedMs).toFixed(1)} times sooner through hnx-tap.`);
} finally {
  await model.close();
  home.remove();
}
