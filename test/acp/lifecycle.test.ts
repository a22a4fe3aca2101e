import { expect, it } from 'vitest';
import { createFixtureEnv } from '../../fixtures/agent/command.js';
import { createTestEnvironment } from '../support/environment.js';

it('requires initialize, reports an unknown session as -32002, and accepts a repeated close', async () => {
  const testEnv = await createTestEnvironment();
  const client = testEnv.startAgent(undefined, createFixtureEnv());
  await expect(client.newSession(testEnv.project)).rejects.toMatchObject({
    error: { code: -32600, message: expect.stringContaining('initialize must precede session/new') },
  });
  await client.initialize();
  const sessionId = await client.newSession(testEnv.project);
  expect(await client.request('session/close', { sessionId })).toEqual({});
  expect(await client.request('session/close', { sessionId })).toEqual({});
  await expect(client.prompt(sessionId, 'hello')).rejects.toMatchObject({
    error: { code: -32002, data: { sessionId } },
  });
});
