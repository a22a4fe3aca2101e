/**
 * Stores a session's mode and config options, in one file per session. dsh's log is not sufficient: it records plan
 * mode and the model only at the next step, and it does not distinguish a prompt's settings from the session's.
 */
import { hash } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { replaceFile } from '../../os/files.js';
import { hnxHome, openPrivateDirectory } from '../../os/run-dir.js';
import { createInternalError, getErrorMessage } from '../../transport/json-rpc.js';
import type { ConfigValues } from './config-state.js';

const FORMAT_VERSION = 1;

export interface StoredSettings extends ConfigValues {
  /** True if dsh's log has `mode`. The log then takes precedence, because dsh's own clients can change it. */
  isModeLogged: boolean;
}

/**
 * The records that could not be written, by path. They replace the file for every host in this process, so that a
 * failed write cannot put a resumed session in a less restrictive mode.
 */
const unwrittenRecords = new Map<string, StoredSettings>();

const getSettingsPath = (sessionId: string, env: NodeJS.ProcessEnv): string =>
  join(hnxHome(env), 'settings', `${hash('sha256', sessionId).slice(0, 32)}.json`);

/** The file's JSON. Its keys are a stored format, independent of the names in memory. */
interface SettingsFile {
  version: number;
  mode?: { preset?: string; plan?: boolean };
  options: Record<string, string>;
  isModeLogged: boolean;
}

function encodeSettings({ mode, options, isModeLogged }: StoredSettings): string {
  const file: SettingsFile = {
    version: FORMAT_VERSION,
    mode: mode && { preset: mode.preset, plan: mode.plan },
    options,
    isModeLogged,
  };
  return `${JSON.stringify(file)}\n`;
}

const isValidMode = ({ preset, plan = false }: NonNullable<SettingsFile['mode']>): boolean =>
  typeof preset === 'string' && typeof plan === 'boolean';

function decodeSettings(text: string): StoredSettings {
  const { version, mode, options, isModeLogged }: SettingsFile = JSON.parse(text);
  if (version > FORMAT_VERSION)
    throw new Error(`its format version is ${version}; the highest supported version is ${FORMAT_VERSION}`);
  if (
    version !== FORMAT_VERSION ||
    (mode !== undefined && !isValidMode(mode)) ||
    !options ||
    typeof options !== 'object'
  )
    throw new Error('it is not a settings record');
  return {
    mode: mode && { preset: mode.preset, ...(mode.plan !== undefined && { plan: mode.plan }) },
    options,
    isModeLogged: isModeLogged === true,
  };
}

/** Returns undefined if the session's settings have never changed. Throws if the file is corrupt. */
export function readSettings(sessionId: string, env: NodeJS.ProcessEnv): StoredSettings | undefined {
  const path = getSettingsPath(sessionId, env);
  if (unwrittenRecords.has(path) || !existsSync(path)) return unwrittenRecords.get(path);
  try {
    openPrivateDirectory(dirname(path));
    return decodeSettings(readFileSync(path, 'utf8'));
  } catch (error) {
    throw createInternalError(
      `cannot read the session's mode and model from ${path} (${getErrorMessage(error)}).\nDelete that file, and set them again.`,
    );
  }
}

export function writeSettings(sessionId: string, env: NodeJS.ProcessEnv, settings: StoredSettings): void {
  const path = getSettingsPath(sessionId, env);
  unwrittenRecords.set(path, settings);
  openPrivateDirectory(dirname(path));
  replaceFile(path, encodeSettings(settings));
  unwrittenRecords.delete(path);
}

/** Copies a session's settings to its fork, whose log may end within a prompt that had other settings. */
export function copySettings(sourceId: string, forkId: string, env: NodeJS.ProcessEnv): void {
  const settings = readSettings(sourceId, env);
  if (settings) writeSettings(forkId, env, { ...settings, isModeLogged: false });
}

export function deleteSettings(sessionId: string, env: NodeJS.ProcessEnv): void {
  const path = getSettingsPath(sessionId, env);
  unwrittenRecords.delete(path);
  rmSync(path, { force: true });
}
