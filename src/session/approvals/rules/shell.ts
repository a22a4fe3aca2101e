import { type CommandArgument, parse, type Redirection, type WordPart } from 'unbash';

const isLiteralPart = (part: WordPart): boolean => {
  if (part.type === 'DoubleQuoted' || part.type === 'Glob') return (part.parts ?? []).every(isLiteralPart);
  return part.type === 'Literal' || part.type === 'SingleQuoted';
};

const isLiteralWord = (word: CommandArgument | Redirection): boolean =>
  word.type === 'Word' && (word.parts ?? []).every(isLiteralPart);

/**
 * Returns the source text of each word if `line` is one program with literal arguments. Returns `undefined` if it has
 * an operator, a redirection, an assignment, a variable, a substitution, a comment or a second line.
 */
export function parseSimpleCommand(line: string): string[] | undefined {
  // The parser is tolerant: it treats an unclosed `$[` as a literal, and skips a stray bracket between words.
  if (/\p{Cc}|\$\[/u.test(line)) return undefined;
  const script = parse(line);
  const command = script.commands[0]?.command;
  if (command?.type !== 'Command' || !command.name) return undefined;
  const words = [command.name, ...command.suffix];
  const separators = [...words, undefined]
    .map((word, index) => line.slice(words[index - 1]?.end ?? 0, word?.pos))
    .join('');
  // Words are parsed lazily, so `script.errors` is complete only after `isLiteralWord` has run.
  if (!/^ *$/.test(separators) || !words.every(isLiteralWord) || script.errors?.length) return undefined;
  return words.map(({ pos, end }) => line.slice(pos, end));
}
