import prettyMs from 'pretty-ms';
import type { SessionEvent, StopReason } from '../../mapper/events.js';
import { getErrorMessage } from '../exit.js';
import { AnswerBuffer } from './answer-buffer.js';
import { formatPlan, formatToolResult } from './cards.js';
import type { Display } from './display.js';
import { hasTerminal } from './input-reader.js';
import { getLastLines, LiveOutput } from './live-output.js';
import type { Screen } from './screen.js';
import { escapeControl, getShortSessionId, toSingleLine } from './text.js';
import { formatTokenTotals } from './throughput-timer.js';
import type { Card, PromptSummary, View } from './view.js';

const QUOTED_CHARS = 30;
const MAX_PREVIEW_LINES = 6;

const STOP_MESSAGES: Partial<Record<StopReason | 'error', string>> = {
  cancelled: 'Cancelled.',
  max_tokens: 'The answer is truncated: the model reached its token limit.',
  max_turn_requests: 'The turn is incomplete: it reached its limit of model requests.',
  refusal: 'The turn was refused.',
};

/** Streams the answer on a terminal. Otherwise it writes the final answer to stdout and everything else to stderr. */
export class TextView implements View {
  cards: Card[] = [];
  readonly #answer: AnswerBuffer | undefined;
  /** The first characters of each block shown in this turn, by block id. */
  readonly #blockPrefixes = new Map<string, string>();
  readonly #display: Display;
  #output: LiveOutput;
  /** The block id or line category that was printed last. A blank line separates sections. */
  #section: string | undefined;
  #pendingEchoLines: string[] = [];
  #cwd = '';
  #isPlanShown = false;
  #shownStopReason: StopReason | 'error' | undefined;

  /** If `hasSchema` is true, only an answer that matches the schema is written to stdout. */
  constructor(
    private readonly screen: Screen,
    hasSchema = false,
  ) {
    this.#display = screen.display;
    this.#output = this.#createLiveOutput();
    const { stream } = screen.display;
    const isStreamed = stream === process.stdout || (process.stdout.isTTY && stream.isTTY);
    this.#answer = isStreamed && !hasSchema ? undefined : new AnswerBuffer(screen, hasSchema);
    screen.setPreviewSource(() =>
      [...this.#pendingEchoLines, ...this.#output.previewLines]
        .filter(Boolean)
        .slice(0, MAX_PREVIEW_LINES)
        .map((line) => this.#display.truncateLine(line, 1)),
    );
  }

  startSession(sessionId: string, cwd: string): void {
    if (this.#cwd)
      this.#showSection(sessionId, [
        this.#display.applyStyle('dim', toSingleLine(`── session ${sessionId} in ${cwd} ──`)),
      ]);
    this.cards = [];
    this.#output = this.#createLiveOutput();
    this.#cwd = cwd;
  }

  showEvent(event: SessionEvent): void {
    this.#answer?.add(event);
    switch (event.type) {
      case 'text':
      case 'thought':
        this.#streamText(event);
        break;
      case 'retract':
        this.#showRetraction(event);
        break;
      case 'user':
        this.#showSection(event.id, [
          `${this.#display.applyStyle('cyan', '›')} ${this.#display.applyStyle('bold', escapeControl(event.text))}`,
        ]);
        break;
      case 'tool_call':
        this.#output.startCall(event.call);
        this.#showSection('tools', []);
        break;
      case 'tool_output':
        this.#output.addOutput(event.callId, event.text);
        break;
      case 'tool_result':
        // The plan was already shown instead of the call that wrote it.
        if (event.call.name !== 'todo_write' || !this.#isPlanShown) this.#showCard({ call: event.call });
        else this.#output.endCall(event.call);
        if (event.call.name === 'todo_write') this.#isPlanShown = false;
        break;
      case 'job_end':
        if (hasTerminal()) this.cards.push({ call: this.#output.withFullOutput(event.call) });
        this.#output.endCall(event.call);
        this.#showSection(
          'tools',
          formatToolResult(
            this.#display,
            { ...event.call, output: getLastLines(event.call.output) },
            this.#cwd,
          ),
        );
        break;
      case 'subagent':
        this.#showSubagentEvent(event.event, event.title);
        break;
      case 'plan':
        this.#isPlanShown = this.#output.foregroundTitle !== undefined;
        this.#showSection('tools', formatPlan(this.#display, event.entries));
        break;
      case 'retry':
        this.#showNote(`Retry ${event.attempt} in ${prettyMs(event.delayMs)}: ${event.cause}`);
        break;
      case 'notice':
        this.#showNote(event.text);
        break;
      case 'compaction':
        if (event.status === 'completed') this.#showNote('The conversation was compacted.');
        else if (event.error) this.#showNote(`Compaction failed: ${event.error}`);
        break;
      case 'turn_end':
        this.#blockPrefixes.clear();
        this.#flushEchoLines();
        this.screen.printLines();
        this.#showStopReason(event.reason);
        break;
      case 'turn_start':
        this.#shownStopReason = undefined;
    }
  }

  showResult(
    { sessionId, answer, stopReason, firstTokenMs, tokensPerSecond, usage, source }: PromptSummary,
    isBrief = false,
  ): void {
    this.#answer?.flush(answer);
    // A slash command produces no `turn_end`.
    if (stopReason !== this.#shownStopReason) this.#showStopReason(stopReason);
    this.#shownStopReason = undefined;
    const fields = [
      isBrief ? getShortSessionId(sessionId) : toSingleLine(sessionId),
      firstTokenMs !== undefined && `first token ${prettyMs(firstTokenMs)}`,
      tokensPerSecond !== undefined && `${Math.round(tokensPerSecond)} tokens/s`,
      usage && formatTokenTotals(usage),
      !(isBrief && source === 'tap') && `source ${source}`,
    ];
    this.#showSection('notes', [
      this.#display.applyStyle('dim', `session ${fields.filter(Boolean).join(' · ')}`),
    ]);
  }

  showEcho(lines: string[], isDeferred: boolean): void {
    this.#pendingEchoLines = this.#pendingEchoLines.concat(lines);
    if (isDeferred && this.#isWriting) this.screen.refresh();
    else this.#flushEchoLines();
  }

  flush(): void {
    this.#answer?.flush();
  }

  get activity(): string | undefined {
    return this.#output.foregroundTitle ?? (this.#isWriting ? 'Writing' : undefined);
  }

  get #isWriting(): boolean {
    return this.#blockPrefixes.has(this.#section ?? '');
  }

  #createLiveOutput(): LiveOutput {
    return new LiveOutput(this.#display, (lines) => this.#showSection('tools', lines));
  }

  #flushEchoLines(): void {
    if (this.#pendingEchoLines.length === 0) return;
    this.#section = 'echo';
    this.screen.printLines(this.#pendingEchoLines.splice(0));
  }

  #streamText({ type, id, text }: { type: 'text' | 'thought'; id: string; text: string }): void {
    if (type === 'text' && this.#answer) return;
    const prefix = this.#blockPrefixes.get(id) ?? '';
    // A chunk boundary can split CRLF.
    const escapedText = escapeControl(text.replaceAll('\r', '')).replace(prefix ? /^$/ : /^\n+/, '');
    if (!escapedText) return;
    if (prefix.length <= QUOTED_CHARS)
      this.#blockPrefixes.set(id, prefix + escapedText.slice(0, QUOTED_CHARS + 1));
    if (this.#section !== id) this.#showSection(id, []);
    this.screen.streamText(type, id, escapedText);
  }

  #showSubagentEvent(event: SessionEvent, owner: string): void {
    if (event.type === 'subagent') this.#showSubagentEvent(event.event, `${owner} › ${event.title}`);
    else if (event.type === 'tool_result' || event.type === 'job_end')
      this.#showCard({ call: event.call, owner });
  }

  #showCard(card: Card): void {
    if (hasTerminal()) this.cards.push(card.owner ? card : { call: this.#output.withFullOutput(card.call) });
    this.#showSection(
      'tools',
      formatToolResult(
        this.#display,
        card.owner ? card.call : this.#output.endCall(card.call),
        this.#cwd,
        card.owner,
      ),
    );
  }

  #showRetraction({ ids, reason }: { ids: string[]; reason: string }): void {
    const [, prefix] = [...this.#blockPrefixes].find(([id]) => ids.includes(id)) ?? [];
    if (prefix === undefined) return;
    const start = [...toSingleLine(prefix)].slice(0, QUOTED_CHARS).join('');
    this.#showNote(`✗ Discarded, from "${start}" to here: ${getErrorMessage(reason)}`);
  }

  #showStopReason(reason: StopReason | 'error'): void {
    const message = STOP_MESSAGES[reason];
    if (message) this.#showNote(message);
    this.#shownStopReason = reason;
  }

  #showNote(text: string): void {
    this.#showSection('notes', [this.#display.applyStyle('yellow', toSingleLine(text))]);
  }

  #showSection(section: string, lines: string[]): void {
    this.#flushEchoLines();
    const needsSeparator = this.#section !== undefined && this.#section !== section && !this.#answer;
    this.#section = section;
    this.screen.printLines(needsSeparator ? ['', ...lines] : lines);
  }
}
