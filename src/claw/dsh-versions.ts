/** Adapts to the differences between dsh versions. Each variant is detected from the service's methods. */
import type { ChildEntry, ChildSpec, Context, Delivery, OneShotChild, Subagents, Teams } from './dsh.js';

/** dsh 0.4 and later display `name`. */
type ReusableChildSpec = ChildSpec & { childId: string; name?: string; delivery: Delivery };

/** dsh 0.2.1 reads `spec.request`. Later versions read those fields from `spec`, and cannot be detected by a method. */
const toActivationSpec = <Spec extends ChildSpec>(spec: Spec): Spec => ({ ...spec, ...spec.request });

export async function startOneShotChild(subagents: Subagents, spec: ChildSpec): Promise<OneShotChild> {
  const { provider, request, label, signal } = spec;
  if (!('startActivation' in subagents)) return subagents.start(provider, { ...request, label, signal });
  const child = await subagents.startActivation(toActivationSpec({ ...spec, delivery: 'caller' as const }));
  return { id: child.childId, result: child.result, dispose: () => child.dispose() };
}

export async function startReusableChild(subagents: Subagents, spec: ReusableChildSpec): Promise<void> {
  if ('startActivation' in subagents) await subagents.startActivation(toActivationSpec(spec));
  else await subagents.startContinuable(spec);
}

export async function sendToChild(subagents: Subagents, id: string, spec: ChildSpec): Promise<void> {
  const { request, signal } = spec;
  const { parent, prompt } = request;
  const source = { kind: 'coordinator', form: 'relay', senderSessionId: parent.id };
  if ('sendMessage' in subagents) await subagents.sendMessage(parent, id, prompt, { signal });
  else await subagents.followup(parent, id, prompt, { source, signal });
}

export async function listChildren(subagents: Subagents, parentId: string): Promise<ChildEntry[]> {
  if ('listChildren' in subagents) return subagents.listChildren(parentId);
  return (await subagents.listDescendants(parentId)).filter((entry) => entry.parentId === parentId);
}

/** Returns the Teams service if it supports members, as in dsh 0.2.1. Later versions provide only task boards. */
export function getMemberTeams(ctx: Context): Teams | undefined {
  const teams = ctx.get('agentTeams');
  return teams?.tryMembership && teams.spawnTeammate ? (teams as Teams) : undefined;
}
