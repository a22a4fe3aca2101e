import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/**
 * Renders the licences of the packages that the bundled `inputs` belong to, which must be distributed with their code.
 */
export function renderNotices(inputs: string[]): string {
  const directories = new Set(
    inputs.flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []),
  );
  const notices = [...directories].sort().map((directory) => {
    const { name, version, license } = JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));
    const files = readdirSync(directory).filter((file) => /^licen[cs]e/i.test(file));
    const texts = files.map((file) => readFileSync(join(directory, file), 'utf8').trim());
    return [`${name} ${version} (${license})`, ...texts].join('\n\n');
  });
  return `${notices.join(`\n\n${'-'.repeat(80)}\n\n`)}\n`;
}
