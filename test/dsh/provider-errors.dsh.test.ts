import { expect, it } from 'vitest';
import { openDshSession } from '../support/dsh-session.js';
import { describeDsh } from '../support/real-dsh.js';

const NO_RETRIES = [{ id: 'llm-retry', disabled: true }];

describeDsh('a failed request', () => {
  it('reports the provider’s error with a remedy', async () => {
    const { client, id, sendPrompt, model } = await openDshSession({ rows: NO_RETRIES, shared: true });
    for (const [status, message, cause, messagePattern] of [
      [401, 'Authentication Fails', 'bad-api-key', /rejected the API key \(Authentication Fails\).\nReplace/],
      [401, '无效的令牌', 'bad-api-key', /rejected the API key/],
      [402, 'Payment Required', 'no-balance', /Add credit/],
      [429, 'Your concurrency is too high', 'rate-limit', /Wait a minute/],
      [402, 'Insufficient Balance', 'no-balance', /no balance left.*\nAdd credit/],
      [429, 'Rate limit reached', 'rate-limit', /limiting the rate.*\nWait/],
      [
        400,
        "This model's maximum context length is 401 tokens",
        'context-full',
        /exceeds the model's context window.*\nRun \/compact/,
      ],
    ] as const) {
      model.fallback = { status, message };
      await expect(sendPrompt()).rejects.toMatchObject({
        error: { message: expect.stringMatching(messagePattern), data: { hnx: { cause } } },
      });
    }
    // For a turn that a command starts, only `turn_end` reports the error.
    model.fallback = { status: 402, message: 'Insufficient Balance' };
    await expect(client.prompt(id, '/plan something')).rejects.toThrow(/no balance left/);
  });

  it('reports that the provider cannot be reached', async () => {
    const { sendPrompt, model } = await openDshSession({ rows: NO_RETRIES, shared: true });
    model.fallback = [{ end: 'cut' }];
    await expect(sendPrompt()).rejects.toThrow(/cannot be reached.*\nCheck the network/);
  });

  it('includes dsh’s `data` in its message', async () => {
    const { client } = await openDshSession({ shared: true });
    await expect(client.request('initialize', {})).rejects.toMatchObject({
      error: { message: expect.stringMatching(/^Invalid params: .*protocolVersion/) },
    });
  });
});
