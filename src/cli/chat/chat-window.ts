import { basename } from 'node:path';
import type { Session } from '../../session/api.js';
import { AttentionTracker } from '../terminal/attention-tracker.js';
import { TerminalWindow } from '../terminal/window.js';

/** Reflects the chat's session in the window title and in notifications. */
export class ChatWindow extends TerminalWindow {
  readonly #attentionTracker = new AttentionTracker();

  update({ id, cwd, state: { status } }: Session, title: string | undefined): void {
    const name = title || basename(cwd);
    this.setTitle(`${status} · ${name}`);
    for (const message of this.#attentionTracker.update([{ sessionId: id, name, state: status }]))
      this.sendNotification(message);
  }
}
