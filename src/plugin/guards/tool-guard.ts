/** Requires approval for a tool call that must be read-only, unless the sandbox or the tool's kind guarantees that. */
import { tryOrUndefined } from '../../os/try.js';
import { isDelegatingTool, isReadingTool } from '../../transport/tool-kinds.js';
import type { Agent, Context } from '../dsh.js';
import { findTool } from '../versions.js';
import type { ModeGuard } from './mode-guard.js';

/** Maps each tool that obeys the sandbox policy to the tool whose schema shows whether its executor has a sandbox. */
const SANDBOXED_TOOLS = new Map([
  ...['bash', 'pwsh', 'write', 'edit', 'apply_patch', 'run_code'].map((name) => [name, name] as const),
  ['str_replace_editor', 'write'],
  ['claw_run', 'write'],
]);

/** dsh adds the `sandbox_permissions` parameter to a tool only if its executor has a sandbox. */
export function isSandboxed(ctx: Context, agent: Agent, name: string): boolean {
  const schemaTool = SANDBOXED_TOOLS.get(name);
  const properties = schemaTool && findTool(ctx, agent.session.id, schemaTool)?.parameters?.properties;
  return Object.hasOwn(properties || {}, 'sandbox_permissions');
}

export function guardTools(ctx: Context, modeGuard: ModeGuard): void {
  /** The reason why the call needs approval, or `null` if it needs none. */
  function getApprovalReason(agent: Agent, name: string): string | null {
    if (!modeGuard.isInPlanMode(agent.session)) {
      const exposure = modeGuard.describeUnguardedExposure(agent.session);
      return exposure ? `This session must be read-only: ${exposure}` : null;
    }
    if (modeGuard.isEnforced && isSandboxed(ctx, agent, name)) return null;
    return `Plan mode is read-only, and the sandbox does not restrict the tool ${name}.`;
  }

  ctx.on(
    'tools/pre-execute',
    async (call, next) => {
      const decision = await next();
      const { agent, name } = call ?? {};
      if (decision?.kind !== 'allow' || !agent || isReadingTool(name) || isDelegatingTool(name))
        return decision;
      const reason = tryOrUndefined(() => getApprovalReason(agent, name));
      if (reason === null) return decision;
      return { kind: 'ask', reason: reason ?? "hnx-tap cannot determine this session's mode." };
    },
    { prepend: true },
  );
}
