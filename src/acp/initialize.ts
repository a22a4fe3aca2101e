/** Builds the ACP v1 response to `initialize`. */
import type { ClientCapabilities } from '@agentclientprotocol/sdk';
import { ACP_VERSION, type AgentInfo, getFailureCause, type Host } from '../session/api.js';
import { type JsonObject, toErrorBody } from '../transport/json-rpc.js';
import { createLoginMethod, MANUAL_LOGIN_METHOD } from './auth.js';

/** If dsh is not installed, resolves without its capabilities. `session/new` then rejects with the cause. */
export async function initializeAgent(
  host: Host,
  params: JsonObject & { clientCapabilities?: ClientCapabilities | null },
): Promise<AgentInfo> {
  const loginMethod = createLoginMethod(params.clientCapabilities ?? {});
  const info = await host.start(params).catch((error) => {
    if (getFailureCause(toErrorBody(error)) !== 'dsh-missing') throw error;
  });
  if (!info)
    return {
      protocolVersion: ACP_VERSION,
      agentCapabilities: {},
      authMethods: [loginMethod ?? MANUAL_LOGIN_METHOD],
    };
  const { agentCapabilities } = info;
  // The host advertises `auth.status` only with the tap, which the additions below need.
  if (!agentCapabilities?.auth?.status) return info;
  const sessionCapabilities = {
    ...agentCapabilities.sessionCapabilities,
    systemPrompt: {},
    ...(agentCapabilities.sessionCapabilities?.resume && { options: {} }),
  };
  return {
    ...info,
    agentCapabilities: { ...agentCapabilities, sessionCapabilities },
    ...(loginMethod && { authMethods: [...((info.authMethods as object[]) ?? []), loginMethod] }),
  };
}
