import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { getDshHome, listSessionLogs, readSessionLog } from '../../src/session-log/index.js';
import { createGate, createTestEnvironment } from '../support/environment.js';
import { describeDsh, dsh } from '../support/real-dsh.js';
import { tailLog } from './log-store.js';

const filterByType = (events, eventType) => events.filter(({ type }) => type === eventType);
const getStreamedText = (events) => events.map(({ data }) => data?.chunk?.text ?? '').join('');

describeDsh('the logs of real dsh', () => {
  it('are tailed during a turn, then read and listed, for a long cwd with CJK characters', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    const cwd = join(testEnv.project, `项目 #${'长'.repeat(60)}`);
    mkdirSync(cwd);
    const { client } = await testEnv.openSession({ command: [...dsh.command, '--profile', 'acp'] });
    const sessionId = await client.newSession(cwd);
    const address = { dshHome: getDshHome(testEnv.env), sessionId, cwd };
    const received = tailLog(address);

    const replyGate = createGate();
    const turn = client.prompt(
      sessionId,
      testEnv.model.script(['一', ' two', ' 😀', replyGate.wait, ' four']),
    );
    await expect.poll(() => filterByType(received.events, 'user/message')).not.toEqual([]);
    const storesDeltas = received.headers[0].version < 2;
    if (storesDeltas) await expect.poll(() => getStreamedText(received.events)).toBe('一 two 😀');
    replyGate.open();
    await turn;
    await expect.poll(() => filterByType(received.events, 'turn/end')).toHaveLength(1);
    await client.stop();

    const { header, events, gaps } = await readSessionLog(address);
    await expect.poll(() => received.events).toEqual(events);
    expect(gaps).toEqual([]);
    expect(received.gaps).toEqual([]);
    expect(received.headers).toEqual([header]);
    expect(header.version).toBe({ rc8: 0, '0.1.5': 3 }[dsh.version] ?? 4);
    expect(getStreamedText(events)).toBe(storesDeltas ? '一 two 😀 four' : '');
    expect(filterByType(events, 'assistant/message')[0].data.message.content[0].text).toBe('一 two 😀 four');

    const { title } = filterByType(events, 'session/title').at(-1).data;
    const expectedSessions = [{ sessionId, cwd, title, createdAt: header.createdAt }];
    expect(await listSessionLogs({ dshHome: address.dshHome })).toMatchObject(expectedSessions);
  });
});
