/** Builds the `UserResponse` to a `UserRequest`, for clients that have their own user interface. */

import { convertMentionsToText, joinTextBlocks } from '../../dsh/session/prompt-mentions.js';
import type { Answer, Question } from '../../transport/records.js';
import type { Command, PermissionOption, PromptBlock, UserResponse } from '../api.js';

export type QuestionAnswer = Partial<Omit<Answer, 'id'>>;

/** Finds the option that also stores a rule. Its `name` describes the rule. */
export const findAlwaysOption = (options: PermissionOption[]): PermissionOption | undefined =>
  options.find(({ kind }) => kind === 'allow_always');

/** `true` allows a call once, and `'always'` also stores a rule. `reject` is a reason for the model. */
export type PermissionDecision = boolean | 'always' | { reject: string };

/** If `options` cannot store a rule, the `decision` `always` allows the call once. */
export function createPermissionReply(
  options: PermissionOption[],
  decision: PermissionDecision,
): UserResponse {
  if (typeof decision === 'object')
    return { ...createPermissionReply(options, false), reason: decision.reject };
  const onceOption = options.find(({ kind }) => kind === (decision ? 'allow_once' : 'reject_once'));
  return { optionId: ((decision === 'always' && findAlwaysOption(options)) || onceOption)?.optionId };
}

/** Returns the prompt's text as a free-form answer, or `undefined` if it is a command or contains an image. */
export function getAnswerText(content: PromptBlock[], commands: Command[] = []): string | undefined {
  const text = joinTextBlocks(convertMentionsToText(content))?.trim();
  const [firstWord] = text?.split(/\s/, 1) ?? [];
  return commands.some(({ name }) => firstWord === `/${name}`) ? undefined : text || undefined;
}

/** Calls `askQuestion` for each question in order, and stops at the first that is not answered. */
export async function collectAnswers(
  questions: Question[],
  askQuestion: (question: Question) => QuestionAnswer | undefined | Promise<QuestionAnswer | undefined>,
): Promise<UserResponse> {
  const answers: Answer[] = [];
  for (const question of questions) {
    const answer = await askQuestion(question);
    if (!answer) break;
    answers.push({
      id: question.id,
      selected: answer.selected ?? [],
      ...(answer.custom && { custom: answer.custom }),
    });
  }
  return answers.length > 0 ? { answers } : {};
}
