import type { ToolCall } from './events.js';
import type { LogData } from './log-data.js';
import { getStringArgument } from './tool-presentation.js';

export type CatalogEntry = LogData['subagent/catalog'] & {
  /** The id of the call whose result names this subagent. */
  callId?: string;
};

/** A session's subagents, from its `subagent/catalog` rows. dsh rc.8 writes none. */
export class SubagentCatalog {
  /** Called after each tool result of the session. */
  readonly resultListeners = new Set<() => void>();
  readonly #entries = new Map<string, CatalogEntry>();

  get(childId: string): CatalogEntry | undefined {
    return this.#entries.get(childId);
  }

  add(row: LogData['subagent/catalog']): void {
    this.#entries.set(row.childId, { ...row });
  }

  /**
   * A catalog row has no call id. The result of a background call ends in the subagent's name, or its id before dsh
   * 0.4.
   */
  handleResult({ id, input, output = '', status }: ToolCall): void {
    const label = getStringArgument(input, 'description');
    if (label !== undefined && status === 'completed') {
      // A nested subagent is named by its path, such as `outer/agent-1`.
      const lastWord = output.split(/[ /]/).at(-1);
      for (const entry of this.#entries.values())
        if (entry.label === label && lastWord === (entry.name ?? entry.childId)) entry.callId ??= id;
    }
    for (const listener of this.resultListeners) listener();
  }
}
