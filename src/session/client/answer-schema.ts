/** Validates an answer against a JSON Schema. It runs in the client, so that a slow pattern does not block the daemon. */
import { Ajv, type AnySchema, type ValidateFunction } from 'ajv';
import { Ajv2019 } from 'ajv/dist/2019.js';
import { Ajv2020 } from 'ajv/dist/2020.js';
import formats from 'ajv-formats';
import { toCodeBlock } from '../../mapper/acp-tool-calls.js';
import { parseJson } from '../../transport/json-depth.js';
import { getErrorMessage } from '../../transport/json-rpc.js';

const MAX_LISTED_ERRORS = 20;

/** Returns the JSON candidates, most likely first. Inline fences are last, since a JSON string can contain them. */
function findJsonCandidates(text: string): string[] {
  const extractFenced = (fencePattern: RegExp): string[] =>
    text
      .split(fencePattern)
      .filter((_, index) => index % 2 === 1)
      .reverse();
  return [...extractFenced(/^ *(?:```|~~~).*$/m), text, ...extractFenced(/```(?:json)?/i)];
}

export class AnswerSchema {
  readonly #validate: ValidateFunction;

  /** Throws if `schema` is not a valid JSON Schema. */
  constructor(private readonly schema: unknown) {
    if (typeof schema !== 'boolean' && (typeof schema !== 'object' || !schema || Array.isArray(schema)))
      throw new TypeError('a JSON Schema must be an object or a boolean.');
    const { $schema, $async: _async, ...rest } = schema as { $schema?: unknown; $async?: unknown };
    const [draft] = /draft-0[67]|2019-09|2020-12/.exec(String($schema ?? '2020-12')) ?? [];
    if (!draft) throw new TypeError(`unsupported $schema ${$schema}. Use draft 6, 7, 2019-09 or 2020-12.`);
    const Validator = { '2020-12': Ajv2020, '2019-09': Ajv2019 }[draft] ?? Ajv;
    // The specification requires unknown keywords to be ignored.
    const ajv = formats.default(
      new Validator({ strict: false, strictNumbers: true, allErrors: true, logger: false }),
    );
    this.#validate = ajv.compile((typeof schema === 'boolean' ? schema : rest) as AnySchema);
  }

  /** The text that is appended to the prompt. */
  get instruction(): string {
    return `Your final message must be one JSON value and nothing else, valid against this JSON Schema:\n${toCodeBlock(JSON.stringify(this.schema))}`;
  }

  /** Returns the JSON in `text`, or the validation errors as a string. Of several code blocks, the last with JSON is used. */
  validateAnswer(text: string): { answer: string; value: unknown } | string {
    let parseError: string | undefined;
    for (const candidate of findJsonCandidates(text)) {
      let value: unknown;
      try {
        value = parseJson(candidate.trim());
      } catch (error) {
        parseError ??= `- it is not JSON: ${getErrorMessage(error)}`;
        continue;
      }
      // The original text is returned, because parsing loses digits of large numbers.
      if (this.#validate(value)) return { answer: candidate.trim(), value };
      return (this.#validate.errors ?? [])
        .slice(0, MAX_LISTED_ERRORS)
        .map(
          ({ instancePath, message, params }) =>
            `- ${instancePath || 'the value'} ${message} ${JSON.stringify(params)}`,
        )
        .join('\n');
    }
    return parseError as string;
  }
}
