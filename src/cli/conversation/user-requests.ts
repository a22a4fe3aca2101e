import type { UserRequest, UserRequestContext, UserResponse } from '../../session/api.js';
import { parseAnswer } from '../../session/approvals/parse-answer.js';
import {
  collectAnswers,
  createPermissionReply,
  findAlwaysOption,
  type QuestionAnswer,
} from '../../session/approvals/replies.js';
import type { Question } from '../../transport/records.js';
import { formatApproval, formatConfirmation, quoteLines, toEscapedLines } from '../terminal/cards.js';
import type { Display } from '../terminal/display.js';
import { hasTerminal } from '../terminal/input-reader.js';
import { escapeControl, toSingleLine } from '../terminal/text.js';
import type { InputResult, Widget } from '../terminal/widget.js';
import type { Invocation } from './invocation.js';

interface RequestHost extends Pick<Invocation, 'options' | 'screen' | 'printMessage'> {
  readonly inputReader: Pick<Invocation['inputReader'], 'readAnswer'>;
  /** Set if `inputReader` gives Esc another effect than rejecting. */
  readonly escapeHint?: string;
  readonly hasJoined: boolean;
  hasDraft(): boolean;
  canRunImmediately(text: string): boolean;
  runImmediately(text: string): Promise<void>;
  interrupt(): void;
  recordRejection(request: UserRequest): void;
}

interface RequestContext extends UserRequestContext {
  conversation: RequestHost;
  cwd: string;
}

type Decision = Parameters<typeof createPermissionReply>[1];

type WidgetFactory = ((onDone: (result: InputResult) => void, hasTypeAhead: boolean) => Widget) | undefined;

const MAX_MENU_LABEL_CHARS = 200;

// Other clients may still respond, and the session resolves a request that is withdrawn or cancelled.
const createPendingPromise = (): Promise<never> => new Promise(() => {});

async function readAnswer(
  context: RequestContext,
  lines: string[],
  prompt: string,
  createWidget?: WidgetFactory,
): Promise<string> {
  const { conversation, signal } = context;
  const { isLive, display } = conversation.screen;
  const rows = isLive
    ? (await import('../terminal/approval-menu.js')).wrapRequestLines(display, lines)
    : lines;
  const { kind, text } = await conversation.inputReader.readAnswer(rows, { prompt, signal, createWidget });
  if (kind === 'line' && conversation.canRunImmediately(text.trim())) {
    await conversation.runImmediately(text.trim());
    return readAnswer(context, lines, prompt, createWidget);
  }
  // In raw mode, Ctrl-C is a key press and not a signal.
  if (kind === 'interrupt') conversation.interrupt();
  else if (kind === 'withdrawn') conversation.printMessage('dim', 'The request was withdrawn.');
  else return kind === 'line' ? text.trim() : '';
  return createPendingPromise();
}

const shouldApproveAll = ({ conversation, isOwn }: RequestContext): boolean =>
  Boolean(conversation.options.approveAll && (isOwn || conversation.hasJoined));

function printAutomaticReply({ conversation }: RequestContext, lines: string[], outcome: string): void {
  conversation.screen.printLines([...lines, conversation.screen.display.applyStyle('yellow', outcome)]);
}

/** Quotes `text` as one shell argument. Invisible characters use bash's ANSI-C quoting. */
function quoteShellArgument(text: string): string {
  if (!/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/u.test(text)) return `'${text.replaceAll("'", "'\\''")}'`;
  const escapeCharacter = (character: string): string =>
    `\\U${character.codePointAt(0)?.toString(16).padStart(8, '0')}`;
  return `$'${text
    .replace(/['\\]/g, '\\$&')
    .replaceAll('\n', '\\n')
    .replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, escapeCharacter)}'`;
}

async function promptForPermission(
  context: RequestContext,
  { call, reason, options, rules, confirmation }: Extract<UserRequest, { kind: 'permission' }>,
): Promise<Decision> {
  const { display } = context.conversation.screen;
  const lines = confirmation
    ? formatConfirmation(display, call, reason, context.cwd)
    : formatApproval(display, call, reason, context.cwd);
  if (shouldApproveAll(context)) {
    printAutomaticReply(context, lines, 'Allowed by --approve-all.');
    return true;
  }
  if (!hasTerminal()) {
    const ruleHint = rules
      ? `${rules.map((rule) => `--allow ${quoteShellArgument(rule)}`).join(' ')} allows this, and `
      : '';
    printAutomaticReply(
      context,
      lines,
      confirmation
        ? 'Skipped: no terminal is available to confirm. --approve-all restores these too.'
        : `Refused: no terminal is available for approval. ${ruleHint}--approve-all allows every request.`,
    );
    return false;
  }
  return readDecision(context, lines, findAlwaysOption(options)?.name, confirmation !== undefined);
}

/** Only a complete word approves, so a sentence that starts with one, such as "yes, but", does not. */
function parseApprovalWord(text: string): 'yes' | 'always' | 'no' | undefined {
  const word = text.normalize('NFKC').toLowerCase();
  return (['yes', 'always', 'no'] as const).find((answer) => word === answer || word === answer[0]);
}

async function readDecision(
  context: RequestContext,
  lines: string[],
  alwaysName: string | undefined,
  isConfirmation: boolean,
): Promise<Decision> {
  const { conversation } = context;
  const { isLive } = conversation.screen;
  const alwaysLabel = alwaysName && escapeControl(alwaysName);
  // The live region can be too short for a long rule, which must be visible in full.
  const isRuleInMenu = isLive && (alwaysLabel?.length ?? 0) <= MAX_MENU_LABEL_CHARS;
  const question = isConfirmation ? 'Restore these too?' : 'Allow?';
  const prompt = isLive ? question : `${question} [y/N]`;
  const menu = {
    prompt,
    options: [
      { answer: 'yes', label: isConfirmation ? 'Yes' : 'Yes, once' },
      ...(alwaysLabel ? [{ answer: 'always', label: isRuleInMenu ? alwaysLabel : 'Always, as above' }] : []),
      { answer: 'no', label: 'No' },
    ],
    hint: `Enter confirms · ↑ ↓ select · ${conversation.escapeHint ?? 'Esc rejects'}${isConfirmation ? '' : ' · or type what to do instead'}`,
    parseText: parseApprovalWord,
  };
  const menuModule = isLive ? await import('../terminal/approval-menu.js') : undefined;
  const createWidget: WidgetFactory =
    menuModule &&
    ((onDone, hasTypeAhead) => {
      // After typing, Enter may be meant to send the text. A confirmation precedes the overwriting of the user's files.
      const isApprovalPreselected = !isConfirmation && !hasTypeAhead && !conversation.hasDraft();
      return menuModule.createApprovalMenu({ ...menu, isApprovalPreselected }, onDone);
    });
  const ruleLines = alwaysLabel && !isRuleInMenu ? [`Or type a: ${alwaysLabel}.`] : [];
  const hint = `Type y to allow it, ${alwaysLabel ? 'a to allow it always, ' : ''}or n to refuse it.`;
  for (let promptLines = [...lines, ...ruleLines]; ; promptLines = [hint]) {
    const text = await readAnswer(context, promptLines, prompt, createWidget);
    const word = parseApprovalWord(text);
    if (word === 'yes') return true;
    if (word === 'always' && alwaysLabel) return 'always';
    if (word === 'no' || !text) return false;
    const isSlashCommand = /^\/[\w-]+(\s|$)/.test(text);
    if (!word && !isConfirmation && !isSlashCommand) return { reject: text };
  }
}

function formatQuestion(
  display: Display,
  { question, header, detail = '', options = [] }: Question,
): string[] {
  const { applyStyle } = display;
  const choices = options.map(
    ({ label, description }, index) =>
      `${applyStyle('cyan', `${index + 1}.`)} ${toSingleLine(label)}${applyStyle('dim', description ? `  ${toSingleLine(description)}` : '')}`,
  );
  const heading = applyStyle('yellow', `? ${escapeControl(header ? `${header}: ${question}` : question)}`);
  return [heading, ...quoteLines(display, toEscapedLines(detail)), ...choices.map((choice) => `  ${choice}`)];
}

async function promptForAnswer(
  context: RequestContext,
  question: Question,
): Promise<QuestionAnswer | undefined> {
  const lines = formatQuestion(context.conversation.screen.display, question);
  if (!hasTerminal()) {
    printAutomaticReply(context, lines, 'Not answered: no terminal is available for input.');
    return undefined;
  }
  const optionCount = question.options?.length ?? 0;
  const numbers = question.multiSelect ? 'Numbers' : 'A number';
  const freeTextHint = question.intent?.kind === 'plan-review' ? 'what should change' : 'your own answer';
  const prompt = optionCount > 0 ? `${numbers}, or ${freeTextHint}:` : 'Your answer:';
  for (
    let promptLines = lines;
    ;
    promptLines = [`Enter ${numbers.toLowerCase()} from 1 to ${optionCount}, or an empty line to skip.`]
  ) {
    const input = await readAnswer(context, promptLines, prompt);
    const answer = input ? parseAnswer(input, question) : undefined;
    if (answer || !input) return answer;
  }
}

/** Without a terminal, requests caused by other clients' prompts get no response from this client. */
export async function handleUserRequest(
  context: RequestContext,
  request: UserRequest,
): Promise<UserResponse | undefined> {
  const isAutoApproved = shouldApproveAll(context) && request.kind === 'permission';
  if (!hasTerminal() && !context.isOwn && !isAutoApproved) return undefined;
  if (request.kind === 'permission') {
    const decision = await promptForPermission(context, request);
    const isRejected = decision !== true && decision !== 'always';
    if (isRejected) context.conversation.recordRejection(request);
    return {
      ...createPermissionReply(request.options, decision),
      isUnattended: isRejected && !hasTerminal(),
    };
  }
  const reply = await collectAnswers(request.questions, (question) => promptForAnswer(context, question));
  if (!reply.answers) context.conversation.recordRejection(request);
  return reply;
}
