/**
 * Applies the configuration to an editor's sessions. An editor can show a request only in a session that it knows, so
 * the user is asked about `.mcp.json` before the first prompt, and approved servers are added to the open session.
 */
import { isAbsolute } from 'node:path';
import { openConfiguredSession } from '../config/open-session.js';
import { findLayer, loadConfig } from '../config/resolve.js';
import type { Host, OpenRequest, OptionsRequest, Session, SessionConfig } from '../session/api.js';
import type { PendingApproval } from './first-prompt.js';

async function openSession(
  host: Host,
  request: OpenRequest,
  warn: (message: string) => void,
): Promise<Session> {
  const notices: string[] = [];
  let pendingApproval: PendingApproval | undefined;
  const session = await openConfiguredSession(host, request, {
    warn(message) {
      warn(message);
      notices.push(message);
    },
    async requestApproval(file, servers) {
      pendingApproval = { file, servers };
      return false;
    },
  });
  if (notices.length > 0 || pendingApproval)
    (await import('./first-prompt.js')).interceptFirstPrompt(session, notices, pendingApproval, warn);
  return session;
}

async function getOptions(
  host: Host,
  request: OptionsRequest,
  warn: (message: string) => void,
): Promise<SessionConfig> {
  const { cwd, sessionId } = request;
  // An existing session keeps its settings, and the host reports an invalid `cwd`.
  if (sessionId !== undefined || typeof cwd !== 'string' || !isAbsolute(cwd)) return host.getOptions(request);
  const config = await loadConfig(cwd, process.env, warn);
  const entries = (['mode', 'model', 'effort'] as const).map((key) => [
    key,
    findLayer(config, key)?.values[key],
  ]);
  return host.getOptions({ cwd, settings: Object.fromEntries(entries) });
}

/** Returns a view of `host` whose `open` and `getOptions` apply the configuration. */
export function createConfiguredHost(host: Host, warn: (message: string) => void): Host {
  return new Proxy(host, {
    get(target, name: keyof Host) {
      if (name === 'open') return (request: OpenRequest) => openSession(target, request, warn);
      if (name === 'getOptions') return (request: OptionsRequest) => getOptions(target, request, warn);
      const member = target[name];
      // Private fields are not accessible through a proxy.
      return typeof member === 'function' ? member.bind(target) : member;
    },
  });
}
