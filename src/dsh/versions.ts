/**
 * Every difference between dsh versions that src/dsh handles. dsh's ACP server does not report its version, so each
 * difference is detected by behaviour.
 */
import type { AgentInfo } from './types.js';

/** The ACP version between hnx-tap and dsh, independent of the version that a client uses. */
export const ACP_VERSION = 1;

/** The first dsh with an `acp` profile, `session/resume`, and config options for the model and the effort. */
export const FULL_ACP_DSH_VERSION = '0.1.5';

/** Matches the stderr of a dsh older than `FULL_ACP_DSH_VERSION` whose user has not added an `acp` profile. */
export const NO_ACP_PROFILE_PATTERN = /profile "?acp"? does not exist/i;

/** The single-executable build of 0.1.5 keeps running after it prints this, and rejects every request. */
export const BOOT_FAILURE_PATTERN = /^(Error: )?dsh: plugin tree failed to load/m;

/** Since 0.1.5, the ACP server starts before the model adapters register. An unknown provider causes the same error. */
export const NO_ADAPTER_PATTERN = /no adapter registered/;

/** The settings file of dsh 0.1.x. A later dsh appends `.imported` to its name, and then imports it. */
export const LEGACY_SETTINGS_FILE = 'settings.yaml';

export const KEY_PRECEDENCE_NOTE = 'Since dsh 0.2, a stored key takes precedence over DEEPSEEK_API_KEY.';

/** The configuration key for writable directories outside the workspace. dsh 0.2 and older have none. */
export const WRITABLE_ROOTS_KEY = 'additionalWritableRoots';

/** Only rc.8 and the releases near it write each token to the log. */
export const logHasDeltas = (logFormat: number): boolean => logFormat <= 1;

/** The ACP server of rc.8 has none of these features. */
export interface AcpServerFeatures {
  resume: boolean;
  list: boolean;
  close: boolean;
  /** An idle session can be closed, and resumed later. */
  unload: boolean;
  /** The server sends `usage_update` after each model response, but not after a compaction. */
  contextUsage: boolean;
}

export function detectFeatures({ agentCapabilities }: AgentInfo): AcpServerFeatures {
  const sessions = agentCapabilities?.sessionCapabilities;
  return {
    resume: Boolean(sessions?.resume),
    list: Boolean(sessions?.list),
    close: Boolean(sessions?.close),
    unload: Boolean(sessions?.resume && sessions.close),
    contextUsage: sessions !== undefined,
  };
}

/** No dsh implements `session/load`. rc.8 rejects both methods, and its error then names the one that the client sent. */
export const getReopenMethod = ({ resume }: AcpServerFeatures, withHistory: boolean): string =>
  withHistory && !resume ? 'session/load' : 'session/resume';

/** dsh's error for an id that is not a stored top-level session. It has no specific error code. */
export const UNKNOWN_SESSION_PATTERN: RegExp = /session is not resumable/;

/** True from dsh 0.2, where the uses of the process's directory are those in directory-dependency.ts. */
export function isSharableAcrossDirectories(version: string): boolean {
  const [major = 0, minor = 0] = version.split('.').map(Number);
  return major > 0 || minor >= 2;
}
