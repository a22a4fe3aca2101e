import { relative } from 'node:path';
import { newIdPrefix } from '../../mapper/events.js';
import type { Command, PromptBlock, PromptSettings, Session } from '../../session/api.js';
import { createShellOutputBlock } from '../../session/client/shell-output.js';
import { isCommandPrompt } from '../../session/commands/command-registry.js';
import { OPTION_IDS, resolveChoice, type Setting } from '../../session/settings/choices.js';
import { attachFiles } from '../attachments.js';
import type { Conversation } from '../conversation/conversation.js';
import { openSession } from '../conversation/open-session.js';
import type { TerminalOptions } from '../conversation/options.js';
import { EXIT, UsageError } from '../exit.js';
import type { Display } from '../terminal/display.js';
import { escapeControl, toSingleLine } from '../terminal/text.js';
import { ChatWindow } from './chat-window.js';
import { CHAT_COMMANDS, type ChatCommandContext, showCard } from './commands.js';
import { PromptHistory } from './history.js';
import { findMentions } from './mentions.js';
import { MessageInput, type MessageInputHost } from './message-input.js';
import { getNextMode } from './mode-cycle.js';
import { runShellCommand } from './shell-command.js';
import { type ChatStatus, formatStatusLine } from './status.js';

const MAX_QUEUED_ROWS = 5;
const COMMAND_START = /^\/[\w-]+(\s|$)/;

interface Message {
  text: string;
  files: PromptBlock[];
  /** One status line per `@path` mention. */
  notes: string[];
}

/** The interactive chat loop. */
export class Chat implements ChatCommandContext, MessageInputHost {
  readonly history: PromptHistory;
  readonly #input = new MessageInput(this);
  /** Queued here instead of in the session, so that they stay editable and can be restored after a cancel. */
  readonly #queue: Message[] = [];
  /** Serializes input handling, so that a slow file read cannot reorder messages. */
  #pendingInput: Promise<void> = Promise.resolve();
  /** The submitted lines that wait in `#pendingInput`. They are displayed while a `!command` delays them. */
  readonly #pendingTexts: string[] = [];
  #isShellRunning = false;
  readonly #window: ChatWindow;
  #pendingSend: Promise<void> | undefined;
  #session: Session;
  /** The flags for the next session. `changeSetting` updates them. */
  readonly #options: TerminalOptions;
  #settings: PromptSettings = {};
  /** The output of the `!command`s that the model has not received yet. */
  #shellOutputs: PromptBlock[] = [];

  constructor(
    readonly conversation: Conversation,
    session: Session,
  ) {
    this.#session = session;
    this.#window = new ChatWindow(conversation.screen.display.stream);
    this.#options = { ...conversation.options };
    this.history = new PromptHistory((message) => conversation.printMessage('yellow', message));
  }

  /** Sends `firstPrompt`, unless it is empty, and then reads input until the user quits. */
  async run(firstPrompt = ''): Promise<number> {
    const { screen, inputReader, exitSignal } = this.conversation;
    this.conversation.hasDraft = () => this.#input.hasDraft;
    this.conversation.onStateChange = () => {
      this.#updateWindow();
      void this.#refreshSettings();
    };
    this.#updateWindow();
    await this.#refreshSettings();
    screen.printLines([
      '',
      screen.display.applyStyle(
        'dim',
        '/help lists the commands and keys. Ctrl-C cancels a turn, and Ctrl-D exits.',
      ),
    ]);
    if (firstPrompt) this.submit(firstPrompt, 'queue', false);
    if (screen.isLive) await inputReader.runWidget(() => this.#input, exitSignal);
    else await this.#readDumbTerminal();
    return EXIT.ok;
  }

  get commands(): Command[] {
    const sessionCommands = this.#session.state.commands ?? [];
    // The chat's commands take precedence: dsh has an /export of its own, for its web client.
    return [
      ...sessionCommands.filter(({ name }) => !CHAT_COMMANDS.some((candidate) => candidate.name === name)),
      ...CHAT_COMMANDS,
    ];
  }

  get session(): Session {
    return this.#session;
  }

  get status(): ChatStatus {
    return { session: this.#session, settings: this.#settings, contextUsage: this.conversation.contextUsage };
  }

  getFooter(display: Display, columns: number): string {
    return formatStatusLine(display, this.status, columns);
  }

  get queuedRows(): string[] {
    const texts = [
      ...this.#queue.map(({ text }) => text),
      ...(this.#isShellRunning ? this.#pendingTexts : []),
    ];
    const rows = texts.slice(-MAX_QUEUED_ROWS).map((text) => `Queued: ${text}`);
    const hiddenCount = texts.length - rows.length;
    return hiddenCount > 0 ? [`${hiddenCount} more queued`, ...rows] : rows;
  }

  /** `isShellCommand` is true only if the user typed the leading `!`. */
  submit(text: string, delivery: 'steer' | 'queue', isShellCommand: boolean, visibleText = text): void {
    // The leading space prevents the text from running as a shell command when it is recalled.
    this.history.add(!isShellCommand && text.startsWith('!') ? ` ${text}` : text, this.#session.id);
    this.#pendingTexts.push(visibleText);
    this.#enqueueTask(() => {
      this.#pendingTexts.shift();
      this.#isShellRunning = isShellCommand;
      if (!isShellCommand) return this.#handleInput(text, delivery, visibleText);
      return this.#runShellCommand(text).finally(() => {
        this.#isShellRunning = false;
      });
    });
  }

  cycleMode(): void {
    this.#enqueueTask(async () => {
      const nextMode = getNextMode(this.#session.state.modes, (await this.#session.getSettings()).mode);
      if (!nextMode) throw new UsageError('this session has no modes to cycle through.');
      await this.changeSetting('mode', nextMode);
    });
  }

  popQueuedMessage(): string | undefined {
    return this.#queue.pop()?.text;
  }

  showLatestCard(): void {
    this.#enqueueTask(() => showCard(this, '1'));
  }

  async changeSetting(setting: Setting, choice: string): Promise<void> {
    const session = this.#session;
    const value = resolveChoice(session.state, setting, choice);
    await (setting === 'mode' ? session.setMode(value) : session.setOption(OPTION_IDS[setting], value));
    // The available efforts depend on the model.
    if (setting === 'model') this.#options.effort = undefined;
    this.#options[setting] = choice;
    await this.#refreshSettings();
  }

  #updateWindow(): void {
    if (!this.conversation.isExiting) this.#window.update(this.#session, this.conversation.sessionTitle);
  }

  /** The settings can be specific to this client, so the session's state does not have them. */
  async #refreshSettings(): Promise<void> {
    const session = this.#session;
    // The conversation reports a lost connection.
    const settings = await session.getSettings().catch(() => undefined);
    if (!settings || session !== this.#session) return;
    this.#settings = settings;
    this.conversation.screen.refresh();
  }

  /** Switches to the stored or live session `id`, or to a new session if `id` is undefined. */
  async switchSession(id: string | undefined): Promise<void> {
    if (this.#pendingSend)
      throw new UsageError(
        'cannot switch sessions while a prompt is running. Wait for it, or cancel it with Esc.',
      );
    if (id && this.#session.id.startsWith(id))
      throw new UsageError(`session "${id}" is already the current session.`);
    await this.#openSession(id);
  }

  async #openSession(id: string | undefined): Promise<void> {
    const { conversation, session: previousSession } = this;
    const { mode } = this.#options;
    const options = {
      ...this.#options,
      resume: id,
      continue: false,
      fork: undefined,
      // A new session stays in the current worktree.
      worktree: false,
      name: undefined,
      cwd: id ? undefined : previousSession.cwd,
      // Use the current mode, which may have changed since --mode was applied.
      mode: mode && ((await previousSession.getSettings().catch(() => undefined))?.mode ?? mode),
    };
    this.#session = await conversation.replaceSession(() =>
      openSession(conversation, 'all', 'start', options),
    );
    this.#shellOutputs = [];
    this.#updateWindow();
    await this.#refreshSettings();
  }

  #enqueueTask(task: () => Promise<void>): void {
    this.#pendingInput = this.#pendingInput
      .then(() => this.conversation.clearLastError())
      .then(task)
      .catch((error) => this.conversation.reportError(error))
      .then(() => this.conversation.screen.refresh());
  }

  async #runShellCommand(text: string): Promise<void> {
    const { conversation } = this;
    const command = text.slice(1).trim();
    if (!command)
      throw new UsageError('the shell command is missing. Type it after the !, as in !git status.');
    this.#echoMessage({ text, files: [], notes: [] });
    const call = await runShellCommand(conversation, this.#input, { command, cwd: this.#session.cwd });
    const { output = '', exitCode = null, signal } = call;
    conversation.transcript?.add({ type: 'tool_result', call });
    conversation.view.cards?.push({ call });
    this.#shellOutputs.push(createShellOutputBlock({ command, output, exitCode, signal }));
    const outcome = signal ? `Terminated by ${signal}. ` : exitCode ? `Exit code ${exitCode}. ` : '';
    if (!conversation.isExiting)
      conversation.printMessage('dim', `  ${outcome}The model receives the output with your next prompt.`);
  }

  async #handleInput(text: string, delivery: 'steer' | 'queue', visibleText: string): Promise<void> {
    // A leading space prevents a command name in a collapsed paste from running.
    if (COMMAND_START.test(text) && !COMMAND_START.test(visibleText))
      return this.#handleInput(` ${text}`, delivery, visibleText);
    // A path, such as /etc/hosts, does not match.
    const [, name, argument] = /^\/([\w-]+)(?:\s+(.*))?$/s.exec(text.trimEnd()) ?? [];
    const isSessionCommand = (): boolean =>
      this.#session.state.commands?.some((command) => command.name === name) ?? false;
    const command = CHAT_COMMANDS.find((candidate) => candidate.name === (name === 'exit' ? 'quit' : name));
    if (name && !command && !isSessionCommand()) await this.#session.listSkills();
    if (command || (name && !isSessionCommand())) {
      this.#echoMessage({ text, files: [], notes: [] });
      if (command) return command.run(this, argument);
      throw new UsageError(
        `unknown command /${name}. /help lists the commands; add a leading space to send it as text.`,
      );
    }
    if (this.conversation.canRunImmediately(text)) {
      this.#echoMessage({ text, files: [], notes: [] });
      return this.conversation.runImmediately(text);
    }
    const message = name ? { text, files: [], notes: [] } : await this.#createMessage(text, visibleText);
    if (delivery === 'steer' && !name && !this.conversation.isIdle && (await this.#steerTurn(message)))
      return;
    this.#queue.push(message);
    this.#pendingSend ??= this.#drainQueue();
  }

  /** Only a mention in `visibleText` attaches a file. */
  async #createMessage(text: string, visibleText: string): Promise<Message> {
    const { cwd } = this.#session;
    const { files, missing } = findMentions(visibleText, cwd);
    const notes = [
      ...files.map((path) => `Attached ${relative(cwd, path)}`),
      ...missing.map((name) => `File ${name} does not exist, so the mention is sent as text.`),
      ...(text.startsWith('!') ? ['Sent as text: only a typed ! runs a shell command.'] : []),
    ];
    try {
      return { text, notes, files: await attachFiles(files) };
    } catch (error) {
      this.#input.restoreMessages([text]);
      throw error;
    }
  }

  /** Returns false if no turn was running, in which case the caller must queue `message`. */
  async #steerTurn(message: Message): Promise<boolean> {
    const shellOutputs = this.#shellOutputs.splice(0);
    const prompt = {
      id: newIdPrefix(),
      content: [{ type: 'text', text: message.text }, ...message.files, ...shellOutputs],
    };
    const outcome = await this.#session
      .steer(prompt, { onlyInTurn: true })
      .catch((error) => this.conversation.reportError(error));
    if (outcome === 'injected' || outcome === 'startedNewTurn') {
      this.#echoPrompt(message, true);
      return true;
    }
    this.#shellOutputs.unshift(...shellOutputs);
    if (outcome === 'promptRequired') return false;
    this.#input.restoreMessages([message.text]);
    return true;
  }

  async #drainQueue(): Promise<void> {
    const { conversation } = this;
    let exitCode: number;
    do
      exitCode = await (conversation.isIdle
        ? this.#sendMessage(this.#queue.shift() as Message)
        : conversation.waitForTurn());
    while (exitCode === EXIT.ok && this.#queue.length > 0 && !conversation.isExiting);
    // The remaining messages depend on a turn that did not complete, so restore them to the input field.
    this.#input.restoreMessages(this.#queue.splice(0).map(({ text }) => text));
    this.#pendingSend = undefined;
    conversation.screen.refresh();
  }

  async #sendMessage(message: Message): Promise<number> {
    const { conversation } = this;
    this.#echoPrompt(message);
    conversation.clearLastError();
    const content = [{ type: 'text', text: message.text }];
    const isCommand = isCommandPrompt({ id: '', content }, this.#session.state.commands);
    const shellOutputs = isCommand ? [] : this.#shellOutputs.splice(0);
    try {
      const exitCode = await conversation.runPrompt(this.#session, message.text, undefined, [
        ...message.files,
        ...shellOutputs,
      ]);
      if (conversation.branchSessionId) await this.#openSession(conversation.branchSessionId);
      return exitCode;
    } catch (error) {
      // The prompt may not have reached the model.
      this.#shellOutputs.unshift(...shellOutputs);
      conversation.reportError(error);
      return EXIT.failed;
    }
  }

  /** The sender of a prompt receives no `user` event, so this adds one to the transcript. */
  #echoPrompt(message: Message, isDeferred = false): void {
    this.conversation.transcript?.add({ type: 'user', id: newIdPrefix(), text: message.text });
    this.#echoMessage(message, isDeferred);
  }

  #echoMessage({ text, notes }: Message, isDeferred = false): void {
    const { screen, view } = this.conversation;
    const { applyStyle } = screen.display;
    const lines = escapeControl(text)
      .split('\n')
      .map((line, index) => `${index ? ' ' : applyStyle('cyan', '›')} ${applyStyle('bold', line)}`);
    // A dumb terminal has already echoed the typed line.
    const echoLines = [
      ...(screen.isLive ? ['', ...lines] : []),
      ...notes.map((note) => applyStyle('dim', `  ${toSingleLine(note)}`)),
    ];
    if (view.showEcho) view.showEcho(echoLines, isDeferred);
    else screen.printLines(echoLines);
  }

  /** A dumb terminal cannot separate input from output, so input is read only between turns. */
  async #readDumbTerminal(): Promise<void> {
    const { conversation } = this;
    while (!conversation.isExiting) {
      await this.#pendingInput;
      await this.#pendingSend;
      await conversation.waitForTurn();
      const { kind, text } = await conversation.inputReader.readMessage({
        prompt: '›',
        signal: conversation.activitySignal,
      });
      if (kind === 'end') return;
      // A dumb terminal cannot tell typed from pasted text, so it runs no shell command.
      if (kind === 'line' && text.trim()) this.submit(text, 'queue', false);
    }
  }
}
