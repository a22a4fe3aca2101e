// A dsh whose tools resolve their sandbox policy without the method that hnx-tap overrides.
export const inject = ['sandboxPolicy'];

export function apply(ctx) {
  ctx.sandboxPolicy.resolve = function ({ session, mode } = {}) {
    return {
      mode: mode ?? (session && this.overrideOf(session)) ?? this.defaultMode,
      workspaceRoot: session?.header.cwd ?? this.workspaceRoot,
    };
  };
}
