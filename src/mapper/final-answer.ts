import type { SessionEvent } from './events.js';
import { KeptText } from './transcript.js';

/** A call has `input` only after dsh has committed the message that contains it. */
const isToolStep = (event: SessionEvent): boolean =>
  event.type === 'tool_result' ||
  (event.type === 'tool_call' && (event.call.status === 'in_progress' || event.call.input !== undefined));

/** Tracks a prompt's answer, which is the last committed message with text. A failed turn has no answer. */
export class FinalAnswerTracker {
  #message = new KeptText();
  /** Becomes the answer again if the following message is retracted. */
  #previousText = '';
  #blockId = '';
  /** `flushed` means that `onIntermediateMessage` has received the message. */
  #state: 'open' | 'committed' | 'flushed' = 'open';

  /** `onIntermediateMessage` receives each message that is followed by a tool call or by another message. */
  constructor(private readonly onIntermediateMessage: (text: string) => void = () => {}) {}

  get text(): string {
    const text = this.#message.paragraphs;
    return text.trim() ? text : this.#previousText;
  }

  add(event: SessionEvent): void {
    if (event.type === 'text') {
      if (this.#state !== 'open' && event.id !== this.#blockId) this.#startMessage(this.text);
      this.#blockId = event.id;
      this.#state = 'open';
    } else if (event.type === 'turn_end' && event.reason === 'error') this.#startMessage('');
    else if (isToolStep(event)) this.flushMessage();
    else if ((event.type === 'usage' || event.type === 'turn_end') && this.#state === 'open')
      this.#state = 'committed';
    this.#message.add(event);
  }

  #startMessage(previousText: string): void {
    this.flushMessage();
    this.#previousText = previousText;
    this.#message = new KeptText();
  }

  /** Passes the latest message to `onIntermediateMessage`, at most once. */
  flushMessage(): void {
    const text = this.#state === 'flushed' ? '' : this.#message.paragraphs;
    this.#state = 'flushed';
    if (text.trim()) this.onIntermediateMessage(text);
  }
}
