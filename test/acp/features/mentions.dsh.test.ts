import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, it } from 'vitest';
import { selectOption } from '../../support/acp.js';
import { isRc8 } from '../../support/dsh-session.js';
import { describeDsh, isAtLeast } from '../../support/real-dsh.js';
import { openSharedSession, reopenSession } from './helpers.js';

const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC';
const IMAGE_MODEL_ROWS = [{ id: 'acp', config: { provider: 'deepseek-official', model: 'deepseek-flash' } }];
const EXPECTED_TITLE = '@汉 #1?.md:1-2 vs @50%25.md';
const TEXT_BLOCK = { type: 'text', text: ' vs ' };

/** Sends a prompt with an embedded selection, a resource link and, if dsh supports it, an image. */
async function sendResourcePrompt() {
  const session = await openSharedSession({ rows: isAtLeast('0.2') ? IMAGE_MODEL_ROWS : undefined });
  const { client, id, testEnv, initialized } = session;
  const { promptCapabilities } = initialized.agentCapabilities;
  const specialCharacterPath = join(testEnv.project, '汉 #1?.md');
  const percentPath = join(testEnv.project, '50%25.md');
  writeFileSync(percentPath, '');
  const selectionUri = `${pathToFileURL(specialCharacterPath)}#L1:2`;
  const prompt = [
    { type: 'resource', resource: { uri: selectionUri, text: '{{x}} 汉\r\n```' } },
    TEXT_BLOCK,
    // Zed does not escape the percent sign.
    { type: 'resource_link', name: 'x', uri: `file://${percentPath}` },
    ...(promptCapabilities.image ? [{ type: 'image', mimeType: 'image/png', data: PNG }] : []),
  ];
  await client.request('session/prompt', { sessionId: id, prompt });
  return { ...session, promptCapabilities, specialCharacterPath, percentPath, selectionUri };
}

describeDsh('Embedded resources', () => {
  it('are sent to the model as paths, and appear as mentions in the title', async () => {
    const { client, id, model, promptCapabilities, specialCharacterPath, percentPath } =
      await sendResourcePrompt();
    expect(promptCapabilities).toMatchObject({
      embeddedContext: true,
      ...(isAtLeast('0.2') && { image: true }),
    });
    const modelMessages = JSON.stringify(model.requests[0].messages);
    for (const part of [
      `lines 1-2 of the path "${specialCharacterPath}"⟧\n\`\`\`\`\n{{x}} 汉\r\n\`\`\`\n\`\`\`\``,
      `"${percentPath}"`,
    ])
      expect(modelMessages).toContain(JSON.stringify(part).slice(1, -1));
    expect(client.getUpdates(id, 'session_info_update')[0].title).toBe(EXPECTED_TITLE);
  });

  it.skipIf(isRc8)('are replayed as resource links', async () => {
    const { client, id, testEnv, promptCapabilities, percentPath, selectionUri } = await sendResourcePrompt();
    await client.stop();
    const { client: loadingClient } = await reopenSession(testEnv, id);
    expect((await loadingClient.request('session/list', {})).sessions).toMatchObject([
      { title: EXPECTED_TITLE },
    ]);
    expect(loadingClient.getUpdates(id, 'user_message_chunk').map(({ content }) => content)).toEqual([
      { type: 'resource_link', name: '汉 #1?.md:1-2', uri: selectionUri },
      TEXT_BLOCK,
      { type: 'resource_link', name: '50%25.md', uri: pathToFileURL(percentPath).href },
      ...(promptCapabilities.image
        ? [{ type: 'image', mimeType: expect.stringMatching(/^image/), data: expect.any(String) }]
        : []),
    ]);
  });
});

describeDsh('Free-text answers', () => {
  it('are read from the next prompt if the client has no forms, and the turn continues', async () => {
    const { client, id, sendPrompt, model } = await openSharedSession();
    client.onRequest = (_method, params) => selectOption(params.options.at(-1).optionId);
    const questions = [
      { id: 'a', question: 'Which colour?', options: [{ label: 'Red' }, { label: 'Blue' }] },
      { id: 'b', question: 'Why?' },
    ];
    const firstResponse = await sendPrompt([{ tool: 'ask_user_question', args: { questions } }], ['Noted.']);
    expect(firstResponse).toEqual({ stopReason: 'end_turn' });
    await client.prompt(id, 'Mauve');
    expect(model.requests).toHaveLength(1);
    expect(await client.prompt(id, 'It is calm')).toHaveProperty('usage');
    expect(client.getText(id)).toMatch(/next message is the answer.*Noted\.$/s);
    expect(model.requests).toHaveLength(2);
    expect(JSON.stringify(model.requests[1].messages.at(-1))).toMatch(/tool.*Mauve.*It is calm/);
  });
});
