/** Encodes the agent's questions as an elicitation form, or as permission requests for a client without forms. */
import { createTextContent } from '../mapper/acp-tool-calls.js';
import type { JsonObject } from '../transport/json-rpc.js';
import type { Answer, Question } from '../transport/records.js';

const getCustomAnswerKey = (index: number): string => `other_${index + 1}`;
const getAnswerKey = (index: number): string => `answer_${index + 1}`;

function toSchemaProperties(
  { question, header, options, multiSelect, intent }: Question,
  index: number,
  allowsCustomAnswer: boolean,
  isOnlyQuestion: boolean,
): [string, JsonObject][] {
  const labels = isOnlyQuestion
    ? { title: header ?? 'Answer' }
    : { title: header ?? `Question ${index + 1}`, description: question };
  if (!options?.length) return [[getCustomAnswerKey(index), { type: 'string', ...labels }]];
  const choices = options.map(({ label, description }) => ({ const: label, title: label, description }));
  const choiceSchema = multiSelect
    ? { type: 'array', items: { anyOf: choices } }
    : { type: 'string', oneOf: choices };
  if (!allowsCustomAnswer) return [[getAnswerKey(index), { ...choiceSchema, ...labels }]];
  const customAnswerTitle = intent?.kind === 'plan-review' ? 'What should change' : 'Another answer';
  return [
    [getAnswerKey(index), { ...choiceSchema, ...labels }],
    [getCustomAnswerKey(index), { type: 'string', title: customAnswerTitle }],
  ];
}

/** Each question's text appears once: in `message` if it is the only question, and otherwise in its field. */
export function toElicitationParams(questions: Question[], { allowsCustomAnswer = true } = {}): JsonObject {
  const isOnlyQuestion = questions.length === 1;
  const request = isOnlyQuestion ? questions[0]?.question : `Answer these ${questions.length} questions.`;
  const message = [...questions.flatMap(({ detail }) => detail || []), request].join('\n\n');
  const entries = questions.flatMap((question, index) =>
    toSchemaProperties(question, index, allowsCustomAnswer, isOnlyQuestion),
  );
  const requestedSchema = { type: 'object', properties: Object.fromEntries(entries) };
  return { mode: 'form', message, requestedSchema };
}

export function parseElicitationAnswers(
  questions: Question[],
  { action, content }: JsonObject,
): Answer[] | undefined {
  if (action !== 'accept') return undefined;
  const values = (content ?? {}) as Record<string, string | string[] | undefined>;
  return questions.map(({ id }, index) => {
    const custom = String(values[getCustomAnswerKey(index)] ?? '').trim();
    return {
      id,
      selected: [values[getAnswerKey(index)] ?? []].flat().filter(Boolean),
      ...(custom && { custom }),
    };
  });
}

export const CUSTOM_ANSWER_OPTION_ID = 'own-words';

/** The custom answer is the last option: it needs user input, and an automatic client selects the first of a `kind`. */
export function toPermissionParams({ question, detail, options = [], intent }: Question): {
  toolCall: JsonObject;
  options: JsonObject[];
} {
  const choices = options.map(({ label }, index) => ({
    optionId: String(index),
    name: label,
    kind: intent?.approve === undefined || label === intent.approve ? 'allow_once' : 'reject_once',
  }));
  const skipOptions = choices.some(({ kind }) => kind === 'reject_once')
    ? []
    : [{ optionId: 'skip', name: 'Do not answer', kind: 'reject_once' }];
  const name = intent?.kind === 'plan-review' ? 'Say what should change' : 'Answer in my own words';
  const optionDescriptions = options.flatMap(({ label, description }) =>
    description ? `- ${label}: ${description}` : [],
  );
  const content = [detail, optionDescriptions.join('\n')].flatMap((text) =>
    text ? createTextContent(text) : [],
  );
  return {
    toolCall: { title: question, content },
    options: [...choices, ...skipOptions, { optionId: CUSTOM_ANSWER_OPTION_ID, name, kind: 'reject_once' }],
  };
}
