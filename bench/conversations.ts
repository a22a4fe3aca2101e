/** Generates the events of a coding session as dsh 0.2 logs them, in batches of one zstd frame each. */
import { randomUUID } from 'node:crypto';

// The system prompt and the tool schemas, which each log holds once, are 31 KB.
const TOKEN_COUNTS = { system: 1500, tools: 6500, prompt: 40, reasoning: 100, answer: 200, toolResult: 800 };
const SOURCE = { kind: 'model', provider: 'deepseek-official', model: 'deepseek-v4-flash' };

export const REQUESTS_PER_TURN = 3;
export const REQUEST_USAGE = { inputTokens: 900, outputTokens: 300, cacheReadTokens: 12_000 };

/** Each turn has two tool calls and an answer. `lastAnswerSuffix` is appended to the last answer. */
export function createConversation(
  takeTokens: (count: number) => string[],
  turnCount: number,
  lastAnswerSuffix: string,
): object[][] {
  let seq = 0;
  const time = Date.now() - turnCount * 86_400_000;
  const createEvent = (type: string, data: object): object => ({ type, seq: seq++, time: time + seq, data });
  const takeText = (count: number): string => takeTokens(count).join('');
  const createMessage = (role: string, source: object, tokenCount: number): object => ({
    role,
    content: [{ type: 'text', text: takeText(tokenCount) }],
    source,
    id: randomUUID(),
  });

  function createResponse(turn: number, step: number, textTokens: string[]): object {
    const blocks = Object.entries({ reasoning: takeTokens(TOKEN_COUNTS.reasoning), text: textTokens });
    const content = blocks.map(([type, texts]) => ({ type, text: texts.join('') }));
    const stream = blocks.flatMap(([type, texts], index) => [
      {
        type: `${type}-chunks`,
        time0: time,
        index,
        dt: texts.slice(1).map(({ length }) => 12 + length),
        texts,
      },
      { type: 'chunk', time, chunk: { type: 'block-end', index, block: content[index] } },
    ]);
    const message = { role: 'assistant', content, source: SOURCE, id: randomUUID() };
    return createEvent('assistant/message', { turn, step, message, usage: REQUEST_USAGE, stream });
  }

  const batches = [
    [
      createEvent('system/message', { message: createMessage('system', {}, TOKEN_COUNTS.system) }),
      createEvent('request/header', { header: { config: SOURCE, tools: takeText(TOKEN_COUNTS.tools) } }),
      createEvent('session/title', { title: takeText(8) }),
    ],
  ];
  for (let turn = 1; turn <= turnCount; turn++) {
    const prompt = createMessage('user', { kind: 'user' }, TOKEN_COUNTS.prompt);
    batches.push([
      createEvent('agent/inbox/spliced', { target: 'next-turn', start: 0, inserted: [prompt] }),
      createEvent('turn/start', { turn }),
      createEvent('user/message', prompt),
    ]);
    for (let step = 1; step < REQUESTS_PER_TURN; step++)
      batches.push(
        [
          createEvent('step/start', { turn, step }),
          createResponse(turn, step, takeTokens(15)),
          createEvent('tool/call', { turn, step, name: 'read', arguments: takeText(20) }),
        ],
        [
          createEvent('tool/result', {
            turn,
            step,
            message: createMessage('tool', {}, TOKEN_COUNTS.toolResult),
          }),
          createEvent('step/end', { turn, step }),
        ],
      );
    const answerTokens = [...takeTokens(TOKEN_COUNTS.answer), turn === turnCount ? lastAnswerSuffix : ''];
    batches.push([
      createResponse(turn, REQUESTS_PER_TURN, answerTokens),
      createEvent('turn/end', { turn, reason: { kind: 'completed' } }),
    ]);
  }
  return batches;
}
