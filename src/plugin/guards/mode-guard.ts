/** Keeps a session read-only while it is in plan mode, and while its sandbox could write in hnx-tap's home directory. */
import { isAbsolute } from 'node:path';
import { findEnclosingTempDirectory, isWritableFromWorkspace } from '../../os/sandbox-paths.js';
import { tryOrUndefined } from '../../os/try.js';
import type { Agent, Context, SandboxPolicy, Session } from '../dsh.js';
import { overrideMethod } from '../override.js';
import { findRootSession } from '../versions.js';

const READ_ONLY = 'read-only';
const WORKSPACE_WRITE = 'workspace-write';
const FULL_ACCESS = 'danger-full-access';
const RISK_CLAUSE = 'where a command could approve its own requests';
const UNENFORCED_MESSAGE = "this dsh's sandbox cannot be restricted. Run `hnx-tap doctor --self-test`.";

/** Every absolute path in `value`, at any depth. */
function collectPaths(value: unknown): string[] {
  if (typeof value === 'string') return isAbsolute(value) ? [value] : [];
  return value && typeof value === 'object' ? Object.values(value).flatMap(collectPaths) : [];
}

export class ModeGuard {
  readonly #initializedSessions = new WeakSet<Session>();
  readonly #removedRoots = new WeakMap<Session, Set<string>>();
  #resolveCount = 0;

  constructor(
    private readonly ctx: Context,
    private readonly home: string,
  ) {
    // Every sandboxed tool resolves its policy here before it acts. Plan mode leaves the preset unchanged, so the
    // preset applies again when plan mode ends, and after a resume.
    overrideMethod(ctx, 'sandboxPolicy', 'resolve', (policies, resolve, request) => {
      this.#resolveCount++;
      const policy = this.#removeUnsafeRoots(resolve.call(policies, request), request?.session);
      // A request with a mode is one call that the user has approved.
      if (request?.mode || policy.mode === READ_ONLY) return policy;
      // A later dsh may add more fields with writable paths.
      const isExposed = policy.mode !== FULL_ACCESS && this.#describeExposure(collectPaths(policy));
      return isExposed || this.isInPlanMode(request?.session) ? { ...policy, mode: READ_ONLY } : policy;
    });
    // dsh's `/permission` command calls this method.
    overrideMethod(ctx, 'permissionPresets', 'apply', (presets, apply, session, name, ...rest) => {
      this.assertPresetAllowed(session, name);
      apply.call(presets, session, name, ...rest);
    });
  }

  /** True if a call to dsh's `sandboxPolicy.resolve` runs the override. */
  get isEnforced(): boolean {
    const previousCount = this.#resolveCount;
    const policy = tryOrUndefined(() => this.ctx.get('sandboxPolicy')?.resolve());
    return this.#resolveCount > previousCount && policy?.workspaceRoot !== undefined;
  }

  assertPresetAllowed(session: Session, name: string): void {
    if (this.ctx.get('permissionPresets')?.resolve(name).sandbox !== WORKSPACE_WRITE) return;
    const reason = this.#describeSessionExposure(session);
    if (reason) throw new Error(`this session cannot enter ${name}: ${reason}`);
  }

  assertPlanModeAllowed(): void {
    if (!this.isEnforced) throw new Error(`this session cannot enter plan mode: ${UNENFORCED_MESSAGE}`);
  }

  /** Switches a newly opened session to the read-only preset if that is enforced for it, and notifies the user. */
  initializeSession({ session }: Agent): void {
    const presets = this.ctx.get('permissionPresets');
    if (!presets || this.#initializedSessions.has(session)) return;
    this.#initializedSessions.add(session);
    const reason = this.#describeSessionExposure(session);
    if (!reason || this.ctx.get('sandboxPolicy')?.overrideOf(session) === FULL_ACCESS) return;
    const preset = this.#findReadOnlyPreset();
    if (preset) presets.set(session, preset);
    this.ctx.emit('hnx/notice', session, `This session is read-only: ${reason}`);
  }

  /** The preset to which `initializeSession` would switch a new session in `cwd`, if any. */
  getRequiredPreset(cwd: string): string | undefined {
    const presets = this.ctx.get('permissionPresets');
    const isUnrestricted = presets?.resolve(presets.defaultPreset).sandbox === FULL_ACCESS;
    return !isUnrestricted && this.#describeExposure([cwd]) ? this.#findReadOnlyPreset() : undefined;
  }

  /** A subagent is in plan mode while its top-level session is. Returns true if the state is unknown. */
  isInPlanMode(session: Session | undefined): boolean {
    const planMode = this.ctx.get('planMode');
    if (!session || !planMode) return false;
    return [...new Set([session, findRootSession(this.ctx, session)])].some((candidate) => {
      const agent = candidate && this.ctx.get('agents')?.get(candidate.id);
      const state = agent && tryOrUndefined(() => planMode.get(agent));
      return (state?.pending ?? state?.active) !== false;
    });
  }

  /** The reason why `session` can write in hnx-tap's home directory, if the override is ineffective. */
  describeUnguardedExposure(session: Session): string | undefined {
    if (this.isEnforced) return undefined;
    const mode = tryOrUndefined(() => this.ctx.get('sandboxPolicy')?.resolve({ session }).mode);
    return mode === READ_ONLY || mode === FULL_ACCESS ? undefined : this.#describeSessionExposure(session);
  }

  #findReadOnlyPreset(): string | undefined {
    const presets = this.ctx.get('permissionPresets');
    return presets?.names.find((name) => presets.resolve(name).sandbox === READ_ONLY);
  }

  #describeSessionExposure(session: Session): string | undefined {
    const policy = tryOrUndefined(() => this.ctx.get('sandboxPolicy')?.resolve({ session }));
    return this.#describeExposure([session.header.cwd ?? process.cwd(), ...collectPaths(policy)]);
  }

  /** The reason why `workspace-write` is unsafe with these writable `roots`, and the remedy. */
  #describeExposure(roots: string[]): string | undefined {
    const tempDirectory = findEnclosingTempDirectory(this.home, process.env);
    if (tempDirectory)
      return `${this.home} is in ${tempDirectory}, ${RISK_CLAUSE}. Set HNX_HOME to another directory.`;
    const root = roots.find((candidate) => isWritableFromWorkspace(candidate, this.home));
    if (!root) return undefined;
    return `its workspace gives write access to ${this.home}, ${RISK_CLAUSE}. Work in a project's directory, or set HNX_HOME to a directory outside ${root}.`;
  }

  /** Removes the additional roots that expose hnx-tap's home directory, with one notice per root and session. */
  #removeUnsafeRoots(policy: SandboxPolicy, session: Session | undefined): SandboxPolicy {
    const roots = policy.additionalWritableRoots ?? [];
    const unsafeRoots = roots.filter((root) => isWritableFromWorkspace(root, this.home));
    if (unsafeRoots.length === 0) return policy;
    if (session) for (const root of unsafeRoots) this.#reportRemovedRoot(session, root);
    return { ...policy, additionalWritableRoots: roots.filter((root) => !unsafeRoots.includes(root)) };
  }

  #reportRemovedRoot(session: Session, root: string): void {
    const reportedRoots = this.#removedRoots.get(session) ?? new Set();
    if (reportedRoots.has(root) || session.header.origin === 'subagent') return;
    this.#removedRoots.set(session, reportedRoots.add(root));
    const text = `The additional writable root ${root} is ignored: it gives write access to ${this.home}, ${RISK_CLAUSE}. Configure a subdirectory instead, or set HNX_HOME to a directory outside it.`;
    tryOrUndefined(() => this.ctx.emit('hnx/notice', session, text));
  }
}
