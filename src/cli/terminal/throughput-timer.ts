import type { SessionEvent, SourceKind, Usage } from '../../mapper/events.js';
import { getTotalInputTokens } from '../../mapper/usage.js';

export interface Throughput {
  firstTokenMs?: number;
  tokensPerSecond?: number;
}

// A shorter interval is a single burst, which gives no meaningful rate.
const MIN_WRITING_MS = 50;

/** Times one prompt. The rate is dsh's output token count divided by the model's generation time. */
export class ThroughputTimer {
  #firstTokenMs: number | undefined;
  #requestedAt: number;
  #writingSince: number | undefined;
  #writingMs = 0;
  #outputTokens = 0;

  constructor(private readonly sentAt: number = performance.now()) {
    this.#requestedAt = sentAt;
  }

  add(event: SessionEvent, source: SourceKind, now: number = performance.now()): void {
    const { type } = event;
    if (type === 'text' || type === 'thought' || type === 'tool_call') {
      this.#firstTokenMs ??= now - this.sentAt;
      this.#writingSince ??= now;
    } else if (type === 'usage' || type === 'tool_result' || type === 'retry') {
      if (type === 'usage') {
        // Committed blocks do not reveal when generation started, so the whole request is timed.
        const since = source === 'committed' ? undefined : this.#writingSince;
        this.#writingMs += now - (since ?? this.#requestedAt);
        this.#outputTokens += event.outputTokens;
      }
      this.#requestedAt = now;
      this.#writingSince = undefined;
    }
  }

  get throughput(): Throughput {
    const isMeasurable = this.#outputTokens > 0 && this.#writingMs >= MIN_WRITING_MS;
    return {
      firstTokenMs: this.#firstTokenMs && Math.round(this.#firstTokenMs),
      tokensPerSecond: isMeasurable
        ? Math.round((this.#outputTokens * 10_000) / this.#writingMs) / 10
        : undefined,
    };
  }
}

// The first call of `toLocaleString` loads locale data, which slows a short `run`.
const formatInteger = (count: number): string => String(count).replace(/\B(?=(\d{3})+$)/g, ',');

/** Example: "12,400 tokens in (11,008 cached), 310 out". */
export function formatTokenTotals(usage: Usage): string {
  const cached = usage.cacheReadTokens ? ` (${formatInteger(usage.cacheReadTokens)} cached)` : '';
  return `${formatInteger(getTotalInputTokens(usage))} tokens in${cached}, ${formatInteger(usage.outputTokens)} out`;
}
