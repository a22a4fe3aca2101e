/** Forks, renames and deletes stored sessions through the plugin, and converts its errors. */
import { tryOrUndefined } from '../../os/try.js';
import { decodeErrorCode } from '../../transport/error-codes.js';
import {
  createInternalError,
  getErrorMessage,
  INVALID_PARAMS,
  METHOD_NOT_FOUND,
  RpcError,
  toErrorBody,
} from '../../transport/json-rpc.js';
import type { TapRequests } from '../../transport/records.js';
import { addRemedy, createSessionNotFoundError, getFailureCause } from '../failures.js';
import type { DshProcess } from '../process/dsh-process.js';
import { FULL_ACP_DSH_VERSION } from '../versions.js';
import { copyMcpServerNames } from './mcp-name-store.js';
import { copySettings } from './settings-store.js';

// dsh's message for an invalid title. dsh has no error code for it.
const DSH_INVALID_TITLE = 'must contain visible characters';

export function throwSessionNotFound(sessionId: string): never {
  throw createSessionNotFoundError(sessionId);
}

function describeMissingSupport({ features, controlSocket }: DshProcess): string {
  if (!features.resume) return `hnx-tap needs dsh ${FULL_ACP_DSH_VERSION} or later. Upgrade it`;
  if (!controlSocket.isConnected) return 'hnx-tap needs the tap. Run `hnx-tap doctor`';
  return 'hnx-tap needs a service that this dsh does not have. Run `hnx-tap doctor --self-test`';
}

export async function runStoreOperation<Name extends 'fork' | 'rename' | 'delete'>(
  dsh: DshProcess,
  name: Name,
  ...args: Parameters<TapRequests[Name]>
): Promise<ReturnType<TapRequests[Name]>> {
  if (!dsh.supportsStoreOperation(name))
    throw new RpcError(METHOD_NOT_FOUND, `hnx-tap: to ${name} a session, ${describeMissingSupport(dsh)}.`);
  try {
    const result = await dsh.controlSocket.request(name, ...args);
    if (name === 'fork' && result) {
      const { env } = dsh.launchConfig;
      copySettings(String(args[0]), String(result), env);
      // The names only serve a notice, so a corrupt file must not fail the fork.
      tryOrUndefined(() => copyMcpServerNames(String(args[0]), String(result), env));
    }
    return result;
  } catch (error) {
    const explainedError = addRemedy(toErrorBody(error));
    if (getFailureCause(explainedError)) throw RpcError.from(explainedError);
    const message = getErrorMessage(error);
    const missingTurn = decodeErrorCode('TURN_NOT_FOUND', message);
    const reason = missingTurn ? `the session has no turn ${missingTurn}` : message;
    const failure = createInternalError(`cannot ${name} session ${args[0]}: ${reason}.`);
    throw missingTurn || message.includes(DSH_INVALID_TITLE)
      ? new RpcError(INVALID_PARAMS, failure.message)
      : failure;
  }
}
