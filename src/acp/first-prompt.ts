/** Reports configuration warnings, and asks about `.mcp.json`, before an editor's first prompt in a session. */
import type { McpServer } from '../config/mcp-servers.js';
import { describeUnapprovedFile } from '../config/open-session.js';
import { describeApprovalRisk, type ProjectMcpFile } from '../config/project-file.js';
import { escapeMarkdown, toCodeBlock } from '../mapper/acp-tool-calls.js';
import { escapeInvisible } from '../mapper/escape.js';
import { newIdPrefix, type ToolCall } from '../mapper/events.js';
import type { Session, SessionSubscriber, UserRequest } from '../session/api.js';
import { createInvalidParamsError, getErrorMessage } from '../transport/json-rpc.js';

const QUESTION = 'Approve the MCP servers of .mcp.json?';

export interface PendingApproval {
  file: ProjectMcpFile;
  /** The servers of `file` that the session lacks. */
  servers: McpServer[];
}

function createApprovalRequest(call: ToolCall, file: ProjectMcpFile): UserRequest {
  const reason = describeApprovalRisk(file);
  const markdown = escapeInvisible(`${escapeMarkdown(reason)}\n\n${toCodeBlock(file.text)}`);
  return {
    kind: 'permission',
    call,
    reason,
    // A client that allows every request selects `allow_once`, so that option must not approve the file.
    options: [
      { optionId: 'skip', name: 'Continue without these servers', kind: 'allow_once' },
      { optionId: 'approved', name: 'Approve these servers', kind: 'allow_always' },
      { optionId: 'rejected', name: 'Reject until the file changes', kind: 'reject_always' },
    ],
    confirmation: { question: QUESTION, markdown },
  };
}

/** Asks only `subscriber`, so that neither a rule nor another client can respond. Resolves with a notice, if any. */
async function requestApproval(
  session: Session,
  subscriber: SessionSubscriber,
  { file, servers }: PendingApproval,
  signal: AbortSignal,
): Promise<string | undefined> {
  const call: ToolCall = {
    id: `${newIdPrefix()}mcp`,
    name: 'mcp_approval',
    title: QUESTION,
    kind: 'other',
    status: 'pending',
    output: escapeInvisible(file.text),
  };
  subscriber.handleEvent({ type: 'tool_call', call });
  const response = await subscriber
    .handleUserRequest(createApprovalRequest(call, file), { signal, isOwn: true })
    .catch(() => undefined);
  const decision = signal.aborted ? undefined : response?.optionId;
  const status = decision === 'approved' ? 'completed' : 'failed';
  subscriber.handleEvent({ type: 'tool_result', call: { ...call, status } });
  if (decision !== 'approved' && decision !== 'rejected') return describeUnapprovedFile(file);
  file.storeDecision(decision);
  if (decision === 'rejected') return undefined;
  return session.addMcpServers(servers).then(
    () => undefined,
    (error) =>
      `${file.path} is approved, but its servers start only in a new session: ${getErrorMessage(error)}`,
  );
}

/** Replaces methods of this client's `session` handle. */
export function interceptFirstPrompt(
  session: Session,
  notices: string[],
  pendingApproval: PendingApproval | undefined,
  warn: (message: string) => void,
): void {
  const { subscribe, prompt, submit, cancel, close } = session;
  const subscription = Promise.withResolvers<SessionSubscriber>();
  const abortController = new AbortController();
  let preparation: Promise<void> | undefined;
  let isPrepared = false;

  async function prepareSession(): Promise<void> {
    const subscriber = await subscription.promise;
    const approvalNotice =
      pendingApproval &&
      (await requestApproval(session, subscriber, pendingApproval, abortController.signal).catch(
        getErrorMessage,
      ));
    if (approvalNotice) warn(approvalNotice);
    for (const text of approvalNotice ? [...notices, approvalNotice] : notices)
      subscriber.handleEvent({ type: 'notice', text });
    isPrepared = true;
  }

  /** Resolves with true if the prompt was cancelled while it waited. */
  async function waitForPreparation(): Promise<boolean> {
    preparation ??= prepareSession();
    await preparation;
    return abortController.signal.aborted;
  }

  Object.assign(session, {
    subscribe(subscriber) {
      subscribe(subscriber);
      subscription.resolve(subscriber);
    },
    async prompt(...args) {
      return !isPrepared && (await waitForPreparation()) ? { stopReason: 'cancelled' } : prompt(...args);
    },
    async submit(...args) {
      if (!isPrepared && (await waitForPreparation()))
        throw createInvalidParamsError('the prompt was cancelled before it started.');
      return submit(...args);
    },
    cancel(promptId) {
      if (preparation) abortController.abort();
      return cancel(promptId);
    },
    close() {
      abortController.abort();
      return close();
    },
  } satisfies Partial<Session>);
}
