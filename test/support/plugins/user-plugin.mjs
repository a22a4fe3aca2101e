// What a user's own plugin might add: a tool that presents itself, and subagents that may ask for permission.
export const inject = ['tools'];

export function apply(ctx) {
  ctx.tools.register({
    name: 'weather',
    description: 'Looks up the weather',
    parameters: { type: 'object', properties: { city: { type: 'string' } } },
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    execute: async () => 'sunny',
    presentCall: ({ city }) => ({ card: 'generic', kind: 'fetch', title: `Weather in ${city}` }),
  });
  // dsh starts each subagent with the policy "never", under which it requests no permission.
  ctx.on('tools/execute', (exec, next) => {
    const session = exec.agent?.session;
    if (session?.header.parentSession) session.append('approval/policy', { policy: 'ask' });
    return next();
  });
}
