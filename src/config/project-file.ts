/** A project's `.mcp.json`, and the user's decision on its content. */
import { hash } from 'node:crypto';
import { dirname, join, resolve } from 'node:path';
import { readJsonFile, replaceFile } from '../os/files.js';
import { hnxHome, openPrivateDirectory } from '../os/run-dir.js';
import { resolveRealPath } from '../os/sandbox-paths.js';
import { parseJson } from '../transport/json-depth.js';
import { getErrorMessage } from '../transport/json-rpc.js';
import { ConfigError } from './error.js';
import { type McpServer, parseMcpServers } from './mcp-servers.js';
import { describeExposure, resolveProject } from './paths.js';
import { readTextFile } from './read-file.js';

const FORMAT_VERSION = 1;
/** The user reads the whole file before approving it. */
const MAX_FILE_BYTES = 64 * 1024;

export type Decision = 'approved' | 'rejected';

/** The result of a single read, so that the text shown, the hash stored and the servers started cannot differ. */
export interface ProjectMcpFile {
  path: string;
  text: string;
  sha256: string;
  servers: McpServer[];
  /** `changed` if the stored decision is for other content. */
  status: Decision | 'new' | 'changed';
  storeDecision(decision: Decision): void;
}

/** A decision with its stored keys, which must not be renamed. */
interface StoredDecision {
  version: number;
  project: string;
  sha256: string;
  approved: boolean;
}

function decodeStatus(stored: StoredDecision | undefined, sha256: string): ProjectMcpFile['status'] {
  if (stored?.version !== FORMAT_VERSION) return 'new';
  if (stored.sha256 !== sha256) return 'changed';
  return stored.approved === true ? 'approved' : 'rejected';
}

/** Returns `undefined` if `cwd` has no `.mcp.json`. Throws a `ConfigError` if the file cannot be used. */
export function readProjectMcpFile(cwd: string, env: NodeJS.ProcessEnv): ProjectMcpFile | undefined {
  const path = join(cwd, '.mcp.json');
  const content = readTextFile(path, MAX_FILE_BYTES);
  if (!content) return undefined;
  const exposure = describeExposure(cwd, env);
  if (exposure)
    throw new ConfigError(`cannot use ${path}, because its approval could be forged: ${exposure}`);
  let servers: McpServer[];
  try {
    servers = parseMcpServers(parseJson(content.text), env);
  } catch (error) {
    // The parser's message can quote the file, which may link to a secret.
    const cause = error instanceof SyntaxError ? 'invalid JSON' : getErrorMessage(error);
    const [position = ''] = / \(line \d+ column \d+\)$/.exec(getErrorMessage(error)) ?? [];
    throw new ConfigError(`cannot use ${path}: ${cause}${position}.`);
  }
  const getDecisionPath = (directory: string): string =>
    join(hnxHome(env), 'mcp-approvals', `${hash('sha256', directory).slice(0, 32)}.json`);
  // A worktree inherits its project's decision on the same content, and never replaces that decision.
  const project = resolveRealPath(resolve(cwd));
  const decisionPath = getDecisionPath(project);
  const sha256 = hash('sha256', content.bytes);
  const decisions = [project, resolveProject(cwd, env)].map((directory) =>
    readJsonFile<StoredDecision>(getDecisionPath(directory)),
  );
  const storedDecision = decisions.find((stored) => stored?.sha256 === sha256) ?? decisions.find(Boolean);
  return {
    path,
    text: content.text,
    sha256,
    servers,
    status: decodeStatus(storedDecision, sha256),
    storeDecision(decision) {
      const approved = decision === 'approved';
      const stored: StoredDecision = { version: FORMAT_VERSION, project, sha256, approved };
      openPrivateDirectory(dirname(decisionPath));
      replaceFile(decisionPath, `${JSON.stringify(stored, undefined, 2)}\n`);
    },
  };
}

export const describeApprovalRisk = ({ path, status }: ProjectMcpFile): string =>
  `${path} ${status === 'changed' ? 'has changed since your last decision' : 'defines MCP servers'}. Its servers run outside the sandbox, and can receive your environment variables.`;
