import type { Question } from '../../transport/records.js';
import type { QuestionAnswer } from './replies.js';

// Applies after NFKC normalization, which converts full-width digits, commas, semicolons and spaces to ASCII.
const OPTION_NUMBERS = /^\d[\d,;、\s]*。?$/;

const normalizeText = (text: string): string => text.normalize('NFKC').trim().toLowerCase();

/**
 * Parses a typed answer. A label or option numbers select options, and other input is a custom answer. Returns
 * `undefined` if a number is out of range, or if a single-choice question gets several.
 */
export function parseAnswer(
  input: string,
  { options = [], multiSelect }: Question,
): QuestionAnswer | undefined {
  const text = normalizeText(input);
  const labelMatch = options.find(({ label }) => normalizeText(label) === text);
  if (labelMatch) return { selected: [labelMatch.label] };
  if (options.length === 0 || !OPTION_NUMBERS.test(text)) return { custom: input };
  const numbers = [...new Set(text.match(/\d+/g)?.map(Number))];
  const selected = numbers.flatMap((number) => options[number - 1]?.label ?? []);
  return selected.length === numbers.length && (multiSelect || numbers.length === 1)
    ? { selected }
    : undefined;
}
