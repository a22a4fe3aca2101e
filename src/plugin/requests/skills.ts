import { tryOrUndefined } from '../../os/try.js';
import type { SkillSummary } from '../../transport/records.js';
import type { Agent, Context } from '../dsh.js';
import { getWorkingDirectory } from '../versions.js';

/** Lists the skills that a user can invoke. dsh itself loads a skill for each `/name` in a user message. */
export async function listSkills(ctx: Context, agent: Agent): Promise<SkillSummary[]> {
  const cwd = tryOrUndefined(() => getWorkingDirectory(ctx, agent.session)) ?? agent.session.header.cwd;
  const skills = (await ctx.get('skills')?.list({ cwd, scope: agent })) ?? [];
  return skills
    .filter(({ invocation }) => invocation.userInvocable)
    .map(({ name, description }) => ({ name, description }));
}
