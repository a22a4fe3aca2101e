/** Converts between ACP v2 and ACP v1, whose types the session layer and dsh's ACP server use. */
import type * as v2 from '@agentclientprotocol/sdk/experimental/v2';
import { formatPatch, type StructuredPatchHunk, structuredPatch } from 'diff';
import manifest from '../../../package.json' with { type: 'json' };
import { createPlanUpdate } from '../../mapper/acp-renderer.js';
import { escapeMarkdown, getApprovalFields } from '../../mapper/acp-tool-calls.js';
import { escapeInvisible } from '../../mapper/escape.js';
import type { AcpUpdate, FileDiff } from '../../mapper/events.js';
import { getTextContent } from '../../mapper/tool-presentation.js';
import type { AgentInfo, Command, ConfigOption, UserRequest } from '../../session/api.js';
import type { JsonObject } from '../../transport/json-rpc.js';

// The time to compute a minimal diff is quadratic in the edit length.
const MAX_EDIT_LENGTH = 1000;

const toCapability = (isSet: unknown): object | undefined => (isSet ? {} : undefined);

export function toV2InitializeResponse(info: AgentInfo): JsonObject {
  const { agentCapabilities: agent, agentInfo: _dsh, authMethods, _meta, ...extra } = info;
  const { steering: _steering, ...meta } = (_meta ?? {}) as JsonObject;
  const { list: _list, close: _close, resume, ...session } = agent?.sessionCapabilities ?? {};
  const prompt = Object.entries(agent?.promptCapabilities ?? {}).map(([name, isSupported]) => [
    name,
    toCapability(isSupported),
  ]);
  const http = (agent as { mcpCapabilities?: JsonObject } | undefined)?.mcpCapabilities?.http;
  return {
    ...extra,
    protocolVersion: 2,
    info: { name: manifest.name, version: manifest.version },
    capabilities: {
      session: {
        ...session,
        prompt: Object.fromEntries(prompt),
        // The only dsh version without `resume` (0.1.0-rc.8) has no MCP support either.
        mcp: resume && { stdio: {}, http: toCapability(http) },
      },
      auth: { status: agent?.auth?.status },
    },
    authMethods: (authMethods as JsonObject[] | undefined)?.map(({ id, ...method }) => ({
      type: 'agent',
      ...method,
      methodId: id,
    })),
    ...(Object.keys(meta).length > 0 && { _meta: meta }),
  };
}

/** In v1, a stdio server has no `type`, and the arrays that are optional in v2 are required. */
export function toV1McpServer(server: JsonObject | null): unknown {
  if (server?.type === 'http') return { headers: [], ...server };
  return server?.type === 'stdio' ? { args: [], env: [], ...server, type: undefined } : server;
}

function toV2ConfigOption({ id, options, ...rest }: ConfigOption): object {
  const choices = options?.map((choice) =>
    'group' in choice ? { ...choice, group: undefined, groupId: choice.group } : choice,
  );
  return { type: 'select', ...rest, configId: id, options: choices };
}

export const toV2ConfigOptions = (options: ConfigOption[] = []): object[] => options.map(toV2ConfigOption);

export const toV2Commands = (commands: Command[] = []): v2.AvailableCommand[] =>
  commands.map(({ input, ...rest }) => ({
    ...rest,
    type: 'command',
    input: input && { ...input, type: 'text' },
  }));

function computeHunks(oldText: string, newText: string): StructuredPatchHunk[] {
  const minimalPatch = structuredPatch('', '', oldText, newText, '', '', {
    context: 3,
    maxEditLength: MAX_EDIT_LENGTH,
  });
  if (minimalPatch) return minimalPatch.hunks;
  const [removed, added] = [oldText, newText].map((text) =>
    text ? text.replace(/\n$/, '').split('\n') : [],
  );
  const formatHunkLines = (sign: string, text: string, lines: string[] = []): string[] => [
    ...lines.map((line) => sign + line),
    ...(text && !text.endsWith('\n') ? ['\\ No newline at end of file'] : []),
  ];
  const lines = [...formatHunkLines('-', oldText, removed), ...formatHunkLines('+', newText, added)];
  return [{ oldStart: 1, oldLines: removed?.length ?? 0, newStart: 1, newLines: added?.length ?? 0, lines }];
}

function toV2Diff({ path, oldText, newText, _meta }: FileDiff & { _meta?: { hnx?: JsonObject } }): v2.Diff {
  const isDelete = _meta?.hnx?.deleted === true;
  const isCreate = typeof oldText !== 'string';
  // dsh's excerpt of an edit has no trailing newline, even if the file continues after it.
  const lineTerminator = oldText && newText && !oldText.endsWith('\n') && !newText.endsWith('\n') ? '\n' : '';
  const text = formatPatch({
    isGit: true,
    isCreate,
    isDelete,
    oldFileName: isCreate ? '/dev/null' : path,
    newFileName: isDelete ? '/dev/null' : path,
    oldHeader: undefined,
    newHeader: undefined,
    hunks: computeHunks((oldText ?? '') + lineTerminator, newText + lineTerminator),
  });
  return {
    changes: [
      isDelete
        ? { operation: 'delete', path }
        : isCreate
          ? { operation: 'add', path }
          : { operation: 'modify', path },
    ],
    patch: { format: 'git_patch', text: text.toWellFormed() },
  };
}

/** Converts the diffs in a complete or partial tool call. */
export function toV2ToolCall<ToolCallFields extends JsonObject>(fields: ToolCallFields): ToolCallFields {
  if (!Array.isArray(fields.content)) return fields;
  const content = fields.content.map((item) =>
    item?.type === 'diff' && typeof item.newText === 'string' ? { type: 'diff', ...toV2Diff(item) } : item,
  );
  return { ...fields, content };
}

/** A v2 permission request has its own `title` and `description`. In v1 they are fields of `toolCall`. */
export function toV2PermissionParams(request: UserRequest, { toolCall, ...params }: JsonObject): JsonObject {
  const { toolCallId, title, content } = toolCall as {
    toolCallId: string;
    title: string;
    content: JsonObject[];
  };
  const createSubjectFields = (fields: object): object => ({
    title,
    subject: { type: 'tool_call', toolCall: fields },
  });
  if (request.kind === 'questions') {
    const description = getTextContent(
      content.map((item) => item.content),
      '\n\n',
    );
    return { ...params, ...createSubjectFields({ toolCallId }), description: description || undefined };
  }
  return {
    ...params,
    ...createSubjectFields(
      toV2ToolCall({ ...getApprovalFields(request.call, undefined), status: undefined }),
    ),
    description: request.reason && escapeMarkdown(escapeInvisible(request.reason)),
  };
}

/** Converts a v1 update. Kinds that are unknown or identical in v2 are returned unchanged. */
export function toV2Update(update: AcpUpdate): AcpUpdate {
  const { sessionUpdate: kind, entries, ...rest } = update;
  if (kind === 'tool_call' || kind === 'tool_call_update')
    return toV2ToolCall({ ...update, sessionUpdate: 'tool_call_update' });
  if (kind === 'plan') return { ...rest, ...createPlanUpdate(entries) };
  return /^(user_message|agent_message|agent_thought)_chunk$/.test(kind)
    ? { ...update, messageId: update.messageId ?? crypto.randomUUID() }
    : update;
}
