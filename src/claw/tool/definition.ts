import type { AgentRegistry } from '../agent-registry.js';
import type { Completion } from '../delegation/assignment-queue.js';
import { isSubagent, type Message, type ToolCall } from '../dsh.js';
import { ClawError, getErrorCode, getErrorMessage } from '../errors.js';
import type { JsonObject } from '../json.js';
import { describeOperations, OPERATION_NAMES, parseCall } from './operations.js';
import { formatCallTitle } from './titles.js';

const INTRODUCTION =
  "Runs one claw-kit operation on this session's plan, and returns guidance for the next step. The session and its directory are implied. The plan's goal and todo list are synchronized automatically. Operations, with the keys of args:";

/** Creates the definition of `claw_run` for dsh's tool registry. */
export const createClawRunTool = (agents: AgentRegistry): object => ({
  name: 'claw_run',
  description: `${INTRODUCTION}\n${describeOperations()}`,
  parameters: {
    type: 'object',
    properties: {
      operation: { type: 'string', enum: OPERATION_NAMES },
      args: { type: 'object', additionalProperties: true },
    },
    required: ['operation'],
    additionalProperties: false,
  },
  output: {
    schema: { type: 'object', additionalProperties: true },
    render: (_args: unknown, value: JsonObject) => [{ type: 'text', text: JSON.stringify(value) }],
  },
  presentCall: (args: JsonObject | null) => ({
    card: 'generic',
    title: formatCallTitle(args),
    kind: args?.operation === 'search' ? 'search' : 'other',
    rawInput: args?.args ?? {},
  }),
  presentResult: (args: JsonObject | null, { content }: Message) => ({
    card: 'generic',
    title: formatCallTitle(args, content?.[0]?.text),
  }),
  async execute(args: JsonObject, call: ToolCall): Promise<JsonObject> {
    const result = await runCall(agents, args, call).catch((error: unknown) => ({
      ok: false,
      code: getErrorCode(error),
      message: getErrorMessage(error),
    }));
    const json = JSON.stringify(result);
    // dsh marks a tool call as failed only if `execute` throws.
    if (!result.ok) throw new Error(json);
    // dsh rejects a value that contains `undefined`.
    return JSON.parse(json);
  },
});

async function runCall(agents: AgentRegistry, args: JsonObject, call: ToolCall): Promise<JsonObject> {
  const { operation, input } = parseCall(args);
  const caller = call.agent && agents.getOrRestore(call.agent);
  if (!caller) throw new ClawError('CLAW_NO_WORKSPACE', "This session's working directory does not exist.");
  await caller.restored;
  // Checked even if the operation does not spawn claw, so that the user sees the upgrade instructions immediately.
  await caller.launcher.checkVersion().catch((error: unknown) => {
    if (getErrorCode(error) === 'CLAW_VERSION_UNSUPPORTED') caller.emitNoticeOnce(getErrorMessage(error));
    throw error;
  });
  const { agent, workflow } = caller;
  const parent = isSubagent(agent) ? agents.findAgent(agent.session.header.parentSession) : undefined;
  try {
    if (operation === 'delegate.complete') {
      if (parent) return parent.getAssignmentQueue().completeAssignment(agent.id, input as Completion);
      throw new ClawError('DELEGATE_FOREIGN_WORKER', 'Only a delegated subagent completes an assignment.');
    }
    if (operation.startsWith('delegate.')) {
      if (!isSubagent(agent)) return await caller.getAssignmentQueue().runOperation(operation, input, call);
      throw new ClawError('DELEGATE_PARENT_REQUIRED', 'A subagent cannot delegate. Do the work yourself.');
    }
    if (operation === 'context') return await workflow.getContextResult(call.signal);
    const result = await workflow.runOperation(operation, input, call.signal);
    if (result.planStatus === 'end.completed') parent?.workflow.closeout.handlePlanCompleted(agent.id);
    return result;
  } catch (error) {
    throw caller.launcher.translateDenial(error);
  }
}
