/**
 * Stores the names of the MCP servers that a session has had, in one file per session. dsh does not log them. A
 * server's command, arguments, URL, environment and headers can contain secrets, and are never stored.
 */
import { hash } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { replaceFile } from '../../os/files.js';
import { hnxHome, openPrivateDirectory } from '../../os/run-dir.js';

const FORMAT_VERSION = 1;

const getFilePath = (sessionId: string, env: NodeJS.ProcessEnv): string =>
  join(hnxHome(env), 'settings', `${hash('sha256', sessionId).slice(0, 32)}.mcp.json`);

const encodeNames = (names: string[]): string => `${JSON.stringify({ version: FORMAT_VERSION, names })}\n`;

function decodeNames(text: string): string[] {
  const { version, names } = JSON.parse(text);
  if (version !== FORMAT_VERSION || !Array.isArray(names) || names.some((name) => typeof name !== 'string'))
    throw new Error(`it is not a list of names with format version ${FORMAT_VERSION}`);
  return names;
}

/** Throws if the file is corrupt, or has a later format version. */
export function readMcpServerNames(sessionId: string, env: NodeJS.ProcessEnv): string[] {
  const path = getFilePath(sessionId, env);
  if (!existsSync(path)) return [];
  try {
    return decodeNames(readFileSync(path, 'utf8'));
  } catch (error) {
    throw new Error(`cannot read ${path}: ${(error as Error).message}`);
  }
}

export function writeMcpServerNames(sessionId: string, env: NodeJS.ProcessEnv, names: string[]): void {
  const path = getFilePath(sessionId, env);
  openPrivateDirectory(dirname(path));
  replaceFile(path, encodeNames(names));
}

export function copyMcpServerNames(sourceId: string, forkId: string, env: NodeJS.ProcessEnv): void {
  const names = readMcpServerNames(sourceId, env);
  if (names.length > 0) writeMcpServerNames(forkId, env, names);
}

export function deleteMcpServerNames(sessionId: string, env: NodeJS.ProcessEnv): void {
  rmSync(getFilePath(sessionId, env), { force: true });
}
