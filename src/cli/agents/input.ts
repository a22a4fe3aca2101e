/** Reads input in `agents`, where Esc returns to the list and never answers. */

import type { Invocation } from '../conversation/invocation.js';
import type { InputReader } from '../terminal/input-reader.js';
import { escapeControl } from '../terminal/text.js';
import { createAnswerField } from '../terminal/text-field.js';
import type { InputResult, Widget } from '../terminal/widget.js';

/** Makes Esc and Ctrl-D end `widget` with an `interrupt` result, as Ctrl-C does. */
const addReturnKeys = (widget: Widget, onDone: (result: InputResult) => void): Widget => ({
  ...widget,
  handleKey: (name, key) =>
    name === 'escape' || name === 'ctrl-d'
      ? onDone({ kind: 'interrupt', text: '' })
      : widget.handleKey(name, key),
});

/** Returns an `InputReader.readAnswer` with the keys of `addReturnKeys`. */
export const createAnswerReader =
  (inputReader: InputReader): InputReader['readAnswer'] =>
  (lines, options) =>
    inputReader.readAnswer(lines, {
      ...options,
      createWidget: (onDone, ...rest) =>
        addReturnKeys(
          options.createWidget?.(onDone, ...rest) ?? createAnswerField(options.prompt, onDone),
          onDone,
        ),
    });

/** Resolves with the trimmed text, or with `undefined` if the user returns to the list. */
export async function readText(
  { inputReader, screen, exitSignal }: Invocation,
  prompt: string,
): Promise<string | undefined> {
  const result = await inputReader.runWidget<InputResult>(
    (onDone) => addReturnKeys(createAnswerField(prompt, onDone), onDone),
    exitSignal,
  );
  if (result?.kind !== 'line') return undefined;
  screen.printLines([`${screen.display.applyStyle('cyan', prompt)} ${escapeControl(result.text)}`]);
  return result.text.trim();
}

/** Resolves with true only for `y` or `yes`. Type-ahead is discarded. */
export async function readConfirmation(
  { inputReader, exitSignal }: Invocation,
  lines: string[],
  question: string,
): Promise<boolean> {
  const options = { prompt: `${question} [y/N]`, signal: exitSignal };
  const { kind, text } = await createAnswerReader(inputReader)(lines, options);
  return kind === 'line' && /^y(es)?$/i.test(text.normalize('NFKC').trim());
}
