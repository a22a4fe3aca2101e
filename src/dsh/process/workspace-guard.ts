import { text } from 'node:stream/consumers';
import { waitWithTimeout } from '../../os/async.js';
import { hnxHome } from '../../os/run-dir.js';
import { isWritableFromWorkspace } from '../../os/sandbox-paths.js';
import { createInvalidParamsError } from '../../transport/json-rpc.js';
import type { DshSettings } from '../launch-config.js';
import type { TapConnection } from '../tap-connection.js';
import { WRITABLE_ROOTS_KEY } from '../versions.js';
import { spawnDsh } from './prespawn.js';

const DUMP_TIMEOUT_MS = 15_000;

/** A path, or `null` for a root that dsh computes from an expression. */
type WritableRoot = string | null;

async function readWritableRoots(settings: DshSettings, runDir: string): Promise<WritableRoot[]> {
  const child = spawnDsh({ ...settings, args: [...settings.args, '--dump-config'] }, runDir);
  child.stderr.resume();
  child.stdin.end();
  const output = Promise.all([text(child.stdout), child.exited]);
  const [configText, exit] =
    (await waitWithTimeout(DUMP_TIMEOUT_MS, output).finally(() => child.terminate())) ?? [];
  if (exit?.code !== 0)
    throw createInvalidParamsError(
      "cannot check dsh's writable roots without the tap: `dsh --dump-config` failed.\nRun `hnx-tap doctor`.",
    );
  if (!configText?.includes(WRITABLE_ROOTS_KEY)) return [];
  const { parse } = await import('yaml');
  const rows: { config?: Record<string, unknown> }[] = parse(configText, {
    customTags: [{ tag: 'tag:yaml.org,2002:js', resolve: () => null }],
  });
  return rows
    .flatMap(({ config }) => (config && WRITABLE_ROOTS_KEY in config ? config[WRITABLE_ROOTS_KEY] : []))
    .map((root) => (typeof root === 'string' ? root : null));
}

/** Only the plugin can protect HNX_HOME from the sandbox. Without it, this guard rejects the sessions that need that. */
export class WorkspaceGuard {
  #writableRoots: WritableRoot[] | undefined;

  constructor(
    private readonly settings: DshSettings,
    private readonly controlSocket: TapConnection,
  ) {}

  /** Rejects if dsh has no tap, and the sandbox of a session in `cwd` could write in HNX_HOME. */
  async assertGuarded(cwd: unknown, runDir: string): Promise<void> {
    const { state } = this.controlSocket;
    if ((state.kind !== 'absent' && state.kind !== 'ended') || typeof cwd !== 'string') return;
    const home = hnxHome(this.settings.env);
    if (isWritableFromWorkspace(cwd, home))
      throw createInvalidParamsError(
        `HNX_HOME (${home}) is writable from the workspace, so its sessions must be read-only, which requires the tap (${state.cause}).\nUse a project directory, or set HNX_HOME to a directory outside ${cwd}.`,
      );
    this.#writableRoots ??= await readWritableRoots(this.settings, runDir);
    const unsafeRoot = this.#writableRoots.find(
      (root) => root === null || isWritableFromWorkspace(root, home),
    );
    if (unsafeRoot !== undefined)
      throw createInvalidParamsError(
        `dsh's ${WRITABLE_ROOTS_KEY} has ${unsafeRoot ?? 'an expression'}, which may let commands write in ${home}. Preventing that requires the tap (${state.cause}).\nList only directories that do not contain ${home}, or run \`hnx-tap doctor\`.`,
      );
  }
}
