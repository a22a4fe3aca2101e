import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

// biome-ignore lint/suspicious/noExplicitAny: the scenarios assert on arbitrary ACP messages.
export type Json = any;

const WAIT_TIMEOUT_MS = 40_000;

/** Polls `getValue`, and resolves with its first truthy result. */
export async function waitUntil<Value>(
  description: string,
  getValue: () => Value | Promise<Value>,
): Promise<NonNullable<Value>> {
  for (const deadline = Date.now() + WAIT_TIMEOUT_MS; Date.now() < deadline; await sleep(100)) {
    const value = await getValue();
    if (value) return value;
  }
  throw new Error(`timed out waiting for ${description}`);
}

/** The ACP messages between Zed and one agent process, read from the two files that `tee` writes. */
export class AcpLog {
  constructor(private readonly path: string) {}

  /** Lists the logs, oldest first. Zed starts one agent process per thread. */
  static listLogs(directory: string): AcpLog[] {
    const names = readdirSync(directory).filter((name) => name.endsWith('.to-zed'));
    return names.sort().map((name) => new AcpLog(join(directory, name.replace('.to-zed', ''))));
  }

  #readMessages(direction: string): Json[] {
    const lines = readFileSync(`${this.path}.${direction}`, 'utf8').split('\n');
    return lines.slice(0, -1).map((line) => JSON.parse(line));
  }

  /** Returns the messages that Zed sent with `method`. */
  getSent(method: string): Json[] {
    return this.#readMessages('from-zed').filter((message) => message.method === method);
  }

  getReceived(method: string): Json[] {
    return this.#readMessages('to-zed').filter((message) => message.method === method);
  }

  /** Waits for the response to Zed's request number `index` of a method. */
  waitForResponse(method: string, index = 0): Promise<Json> {
    return waitUntil(`the response to ${method}`, () => {
      const request = this.getSent(method)[index];
      return request && this.#readMessages('to-zed').find(({ id, method }) => !method && id === request.id);
    });
  }

  getUpdates(...kinds: string[]): Json[] {
    const updates = this.getReceived('session/update').map(({ params }) => params.update);
    return updates.filter(({ sessionUpdate }) => kinds.includes(sessionUpdate));
  }

  get toolCallUpdates(): Json[] {
    return this.getUpdates('tool_call', 'tool_call_update');
  }

  getText(kind = 'agent_message_chunk'): string {
    return this.getUpdates(kind)
      .map(({ content }) => content.text ?? `<${content.type}>`)
      .join('');
  }
}
