/** Streams Markdown to a terminal that discards its output, and prints the CPU time in milliseconds. */
import { createDisplay } from '../../src/cli/terminal/display.js';
import { LiveRegion } from '../../src/cli/terminal/live-region.js';
import { MarkdownRenderer } from '../../src/cli/terminal/markdown/renderer.js';

export type Shape = 'prose' | 'code' | 'line' | 'table';

const TOKEN_CHARS = 16;
const SENTENCE = 'Some **bold** words, `code`, a [link](https://example.com) and 一些中文, in a sentence. ';

const TEXT_GENERATORS: Record<Shape, (size: number) => string> = {
  prose(chars) {
    const part = `## A heading\n\n${SENTENCE.repeat(4)}\n\n- ${SENTENCE}\n  - *nested*\n\n| a | b |\n|---|--:|\n| x | 1 |\n\n`;
    return part.repeat(Math.ceil(chars / part.length));
  },
  code: (lines) =>
    `\`\`\`ts\n${'export const twice = (n: number): string => "n" + n * 2; // a comment\n'.repeat(lines)}\`\`\`\n`,
  line: (chars) => SENTENCE.repeat(Math.ceil(chars / SENTENCE.length)),
  table: (rows) => `| Name | Count |\n|---|--:|\n${'| a name of *some* length | 12 |\n'.repeat(rows)}`,
};

const [shape, size, tokensPerFrame] = process.argv.slice(2);
const text = TEXT_GENERATORS[shape as Shape](Number(size));
const region = new LiveRegion({ columns: 100, rows: 40, write: () => true } as unknown as NodeJS.WriteStream);
let printed = '';
const renderer = new MarkdownRenderer(
  createDisplay(process.stderr),
  (lines) => {
    printed += `${lines.join('\n')}\n`;
  },
  () => region.columns,
);
const before = process.cpuUsage();
for (let token = 0; token * TOKEN_CHARS < text.length; token++) {
  renderer.add(text.slice(token * TOKEN_CHARS, (token + 1) * TOKEN_CHARS));
  if (token % Number(tokensPerFrame) > 0) continue;
  region.draw(printed, renderer.liveRows);
  printed = '';
}
renderer.finalize();
const { user, system } = process.cpuUsage(before);
console.log(`${(user + system) / 1000}`);
