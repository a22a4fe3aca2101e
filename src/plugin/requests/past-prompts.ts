import type { LogEvent, PastPrompt } from '../../transport/records.js';
import { isReadingTool } from '../../transport/tool-kinds.js';

// Prompts are truncated so that the reply fits in a frame.
const MAX_TEXT_CHARS = 200;

interface EventData {
  turn?: number;
  name?: string;
  args?: string;
  source?: { kind?: string };
  content?: { text?: string }[];
}

/** Lists the turns that the user started, with a message or with a command such as `/goal`. */
export function listPastPrompts(events: readonly LogEvent[]): PastPrompt[] {
  const prompts: PastPrompt[] = [];
  let pendingTurn: Pick<PastPrompt, 'turn' | 'time'> | undefined;
  let command: string | undefined;
  for (const { type, time, data, surfaceOp } of events) {
    const { turn = 0, name, args, source, content = [] } = (data ?? {}) as EventData;
    const latestPrompt = prompts.at(-1);
    if (type === 'tool/call' && latestPrompt) latestPrompt.mayHaveWritten ||= !isReadingTool(name ?? '');
    else if (type === 'command/run') command = `/${name} ${args?.trim() ?? ''}`;
    else if (type === 'turn/start') pendingTurn = { turn, time };
    else if (type === 'turn/end') pendingTurn = command = undefined;
    else if (type === 'user/message' && pendingTurn && typeof surfaceOp !== 'object') {
      const userText = source?.kind === 'user' ? content.map(({ text }) => text ?? '').join('') : undefined;
      const text = userText ?? (source?.kind === 'goal' ? command : undefined);
      if (text === undefined) continue;
      prompts.push({ ...pendingTurn, text: text.trim().slice(0, MAX_TEXT_CHARS), mayHaveWritten: false });
      pendingTurn = undefined;
    }
  }
  return prompts;
}
