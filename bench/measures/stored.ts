/** Measures listing, loading, renaming and deleting sessions over ACP, on dsh 0.2, in a small and a large store. */
import { randomUUID } from 'node:crypto';
import { globSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { zstdDecompressSync } from 'node:zlib';
import { installDsh } from '../../fixtures/dsh/install.js';
import { type Json, RawClient } from '../../fixtures/raw-client.js';
import { withSession } from '../agents.js';
import { getBuildPath, type Measure } from '../context.js';
import { assertComplete, measureTime, type Row } from '../report.js';
import { encodeFrame } from '../store.js';

const REPLY = 'Some words of an answer. '.repeat(40);

/** Takes the rows of a two-turn log, and repeats the second turn until the log has `turns` turns. */
function extendLog(rows: Json[], turns: number): Json[][] {
  const secondTurn = rows.slice(rows.findIndex(({ type }) => type === 'turn/end') + 1);
  const copySecondTurn = (_: unknown, index: number): Json[] =>
    JSON.parse(JSON.stringify(secondTurn), (key, value) => {
      if (key === 'id') return `${value}-${index}`;
      return key === 'turn' ? value + index : key === 'seq' ? value + index * secondTurn.length : value;
    });
  return [rows.slice(0, -secondTurn.length), ...Array.from({ length: turns - 1 }, copySecondTurn)];
}

export const measureStoredSessions: Measure = async (context) => {
  const dsh = await installDsh('0.2');
  const commands = {
    candidate: [process.execPath, getBuildPath('cli.js'), 'acp'],
    plain: [...dsh.command, '--profile', 'acp'],
  };

  async function measureStore(sessions: number, turns: number): Promise<Row[]> {
    const home = context.createHome({ dsh });
    const { project: cwd, dshHome } = home;
    const templateId = await withSession({ command: commands.candidate, home }, async (client, sessionId) => {
      for (const reply of [REPLY, REPLY]) await client.prompt(sessionId, context.model.script([reply]));
      await client.request('session/close', { sessionId });
      return sessionId;
    });
    const [log = ''] = globSync(join(dshHome, 'sessions', '*', templateId, '*.zstd'));
    const [header, ...rows] = String(zstdDecompressSync(readFileSync(log)))
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const checkpoints = join(dshHome, 'storages', 'session_projcache', 'sessions');
    const checkpoint = readFileSync(join(checkpoints, `${templateId}.json`));
    const [short, long] = [2, turns].map((count) => Buffer.concat(extendLog(rows, count).map(encodeFrame)));

    function storeSession(frames: Buffer | undefined): string {
      const id = randomUUID();
      const path = log.replace(templateId, id);
      mkdirSync(dirname(path));
      writeFileSync(path, Buffer.concat([encodeFrame([{ ...header, id }]), frames as Buffer]));
      if (frames === short) writeFileSync(join(checkpoints, `${id}.json`), checkpoint);
      return id;
    }
    for (let count = 1; count < sessions; count++) storeSession(short);

    const results = await context.collectSamples(
      3,
      ['candidate', 'plain'],
      async (variant) => {
        const [sessionId, storedId] = [storeSession(long), storeSession(long)];
        rmSync(join(home.home, '.hnx', 'tap', 'titles.json'), { force: true });
        const client = new RawClient(commands[variant], { cwd, env: home.env });
        const measureRequest = async (method: string, params: object): Promise<number> =>
          (await measureTime(() => client.request(`session/${method}`, params))).ms;
        try {
          await client.initialize();
          await client.newSession(cwd);
          const list = await measureRequest('list', {});
          const load = await measureRequest(variant === 'candidate' ? 'load' : 'resume', {
            sessionId,
            cwd,
            mcpServers: [],
          });
          if (variant === 'plain') return { list, load, renameOpen: NaN, rename: NaN, remove: NaN };
          assertComplete(variant, client.getText(sessionId).split(REPLY).length - 1, turns);
          const renameOpen = await measureRequest('set_title', { sessionId, title: 'Open' });
          const rename = await measureRequest('set_title', { sessionId: storedId, title: 'Stored' });
          return {
            list,
            load,
            renameOpen,
            rename,
            remove: await measureRequest('delete', { sessionId: storedId }),
          };
        } finally {
          await client.stop();
        }
      },
      ['candidate'],
    );
    const size = `${turns.toLocaleString('en')} turns`;
    const resume: Row['baseline'] = ["plain dsh's resume, which shows nothing", results.plain('load')];
    const createRow = (measure: string, candidate: number[], baseline = resume): Row => ({
      measure,
      unit: 'ms',
      candidate,
      baseline,
    });
    return [
      createRow(`First page of ${sessions.toLocaleString('en')} sessions`, results.candidate('list'), [
        'plain dsh, with no titles',
        results.plain('list'),
      ]),
      createRow(`Load ${size}`, results.candidate('load')),
      createRow(`Rename ${size}, open`, results.candidate('renameOpen')),
      createRow(`Rename ${size}, stored`, results.candidate('rename')),
      createRow(`Delete ${size}`, results.candidate('remove')),
    ];
  }

  const smallStoreRows = await measureStore(10, 5);
  return context.isTiny ? smallStoreRows : [...smallStoreRows, ...(await measureStore(5000, 2000))];
};
