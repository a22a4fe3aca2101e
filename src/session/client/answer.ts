import type { PromptAccumulator } from '../../mapper/prompt-accumulator.js';
import { createInvalidParamsError } from '../../transport/json-rpc.js';
import { type Prompt, type PromptBlock, type PromptResult, type Session, SKILL_HINT } from '../api.js';
import type { AnswerSchema } from './answer-schema.js';

export interface TurnResult extends Omit<PromptResult, 'extra'> {
  /** The committed text, without discarded attempts. Messages are separated by a blank line. */
  text: string;
  /** The last message. With a schema, it is the valid JSON text, or else empty with the reason in `unfinished`. */
  answer: string;
  /** With a schema, the parsed `answer`. Unset if no answer was valid. */
  value?: unknown;
}

export interface AnswerOptions {
  /** The caller passes the prompt's events to it. */
  accumulator: PromptAccumulator;
  schema?: AnswerSchema;
  isCancelled(): boolean;
}

const MAX_CORRECTIONS = 2;

/** Sends `prompt`. With `schema`, the validation errors are sent back to the model up to `MAX_CORRECTIONS` times. */
export async function requestAnswer(
  session: Pick<Session, 'prompt' | 'state'>,
  prompt: Prompt,
  { accumulator, schema, isCancelled }: AnswerOptions,
): Promise<TurnResult> {
  const sendPrompt = async (content: PromptBlock[]): Promise<TurnResult> => {
    accumulator.resetAnswer();
    const { extra: _extra, ...result } = await session.prompt({ ...prompt, content });
    return { ...result, ...accumulator.totals };
  };
  if (!schema) return sendPrompt(prompt.content);
  const [firstWord] = prompt.typed === '' ? [] : (prompt.content[0]?.text?.split(/\s/, 1) ?? []);
  if (
    session.state.commands?.some(({ name, input }) => firstWord === `/${name}` && input?.hint !== SKILL_HINT)
  )
    throw createInvalidParamsError(`a schema requires a model response, but ${firstWord} is a command.`);
  const instruction = { type: 'text', text: `\n\n${schema.instruction}` };
  let result = await sendPrompt([...prompt.content, instruction]);
  for (let correctionCount = 0; ; correctionCount++) {
    const invalidResult = { ...result, answer: '' };
    if (result.stopReason !== 'end_turn') return invalidResult;
    const validation = schema.validateAnswer(result.answer);
    if (typeof validation !== 'string') return { ...result, ...validation };
    // A cancellation between two prompts has no effect on the session, so it is checked here.
    if (isCancelled()) return { ...invalidResult, stopReason: 'cancelled' };
    if (correctionCount === MAX_CORRECTIONS)
      return { ...invalidResult, unfinished: `The answer does not match the schema:\n${validation}` };
    result = await sendPrompt([
      { type: 'text', text: `That answer cannot be used:\n${validation}` },
      instruction,
    ]);
  }
}
