import { type Decision, describeApprovalRisk, type ProjectMcpFile } from '../../config/project-file.js';
import { escapeInvisible } from '../../mapper/escape.js';
import { EXIT } from '../exit.js';
import { quoteLines, toEscapedLines } from '../terminal/cards.js';
import type { Display } from '../terminal/display.js';
import type { Invocation } from './invocation.js';

const PROMPT = 'Approve these servers? [y/N/never]';
const HINT = 'Type y to approve them, n to skip them now, or never to skip them until the file changes.';

/** Formats the complete content of `file`. */
export const formatProjectFile = (display: Display, file: ProjectMcpFile): string[] => [
  display.applyStyle('yellow', `? ${escapeInvisible(describeApprovalRisk(file)).replaceAll('\n', '␊')}`),
  ...quoteLines(display, toEscapedLines(file.text)),
];

/** Shows `file`, and stores the user's decision. Resolves with `undefined` if they skip it. Ctrl-C quits. */
export async function promptForDecision(
  invocation: Invocation,
  file: ProjectMcpFile,
): Promise<Decision | undefined> {
  const { inputReader, screen, exitSignal: signal } = invocation;
  for (let lines = formatProjectFile(screen.display, file); ; lines = [HINT]) {
    const { kind, text } = await inputReader.readAnswer(lines, { prompt: PROMPT, signal });
    if (kind === 'interrupt') invocation.quit(EXIT.cancelled);
    const answer = kind === 'line' ? text.normalize('NFKC').trim().toLowerCase() : '';
    if (/^(n|no|)$/.test(answer)) return undefined;
    if (!/^(y|yes|never)$/.test(answer)) continue;
    const decision = answer === 'never' ? 'rejected' : 'approved';
    file.storeDecision(decision);
    return decision;
  }
}
