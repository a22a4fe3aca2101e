/** A corpus that no variant is tuned for: the READMEs of dsh's packages, split into token-sized strings. */
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export type Language = 'english' | 'chinese';

const SOURCES = {
  // The TCP tap corrupts a multi-byte character that spans two reads, so the English corpus is ASCII only.
  english: { file: 'README.md', token: / ?[A-Za-z]{1,7}|[!-~]{1,2}|[ \n]/g },
  chinese: { file: 'README.zh.md', token: / ?[A-Za-z]{1,7}|[^A-Za-z]{1,2}/gu },
};

/** Returns `count` tokens, and repeats the corpus if it is too short. */
export function readTokens(dshDirectory: string, count: number, language: Language = 'english'): string[] {
  const { file, token } = SOURCES[language];
  const scope = join(dshDirectory, 'node_modules', '@deepseek-ai');
  const files = readdirSync(scope).map((name) => join(scope, name, file));
  const text = files.filter(existsSync).map((path) => readFileSync(path, 'utf8'));
  const tokens = text.join('').match(token);
  if (!tokens) throw new Error(`${scope} contains no package with a ${file}.`);
  return Array.from({ length: count }, (_, index) => tokens[index % tokens.length] as string);
}
