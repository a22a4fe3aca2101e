/** Lookups that throw if dsh does not have the requested service or agent. */
import type { Agent, Context, Services } from './dsh.js';

export function requireService<Name extends keyof Services>(ctx: Context, name: Name): Services[Name] {
  const service = ctx.get(name);
  if (!service) throw new Error(`this dsh has no ${name} service`);
  return service;
}

export function requireAgent(ctx: Context, sessionId: string): Agent {
  const agent = requireService(ctx, 'agents').get(sessionId);
  if (!agent) throw new Error(`session ${sessionId} is not open`);
  return agent;
}
