import { getErrorMessage } from '../../transport/json-rpc.js';
import type { Prompt, SessionState, UserRequest, UserResponse } from '../api.js';
import type { EventPublisher } from '../state/event-bus.js';
import { createPermissionReply, findAlwaysOption } from './replies.js';
import { findCoveringRules, getRequirements } from './rules/requirements.js';
import { describeRules, formatRule, parseRule, type Rule } from './rules/rule.js';
import { RuleStore } from './rules/store.js';

const ALLOW_ALWAYS_OPTION_ID = 'allow-always';
// The option's name lists every rule that it stores, and must stay readable.
const MAX_RULES_PER_OPTION = 10;

/** A request that the clients have to answer. `processResponse` maps their response to the one for dsh. */
export interface Referral {
  request: UserRequest;
  processResponse?(response: UserResponse): Promise<UserResponse>;
}

export type PolicyDecision = Referral | { response: UserResponse };

interface PolicyDependencies {
  cwd: string;
  env: NodeJS.ProcessEnv;
  state: Pick<SessionState, 'modes' | 'source'>;
  eventBus: EventPublisher;
  getRunningPrompt(): Prompt | undefined;
}

/** Applies the user's rules to a permission request before any client receives it. */
export class PermissionPolicy {
  readonly #promptRules = new WeakMap<string[], Rule[]>();

  constructor(private readonly dependencies: PolicyDependencies) {}

  /** Parses `Prompt.allow` once, so that its paths are resolved before the agent can change a symbolic link. */
  parsePromptRules(allow: string[]): Rule[] {
    const { cwd } = this.dependencies;
    return this.#promptRules.getOrInsertComputed(allow, () => allow.map((text) => parseRule(text, cwd)));
  }

  evaluateRequest(request: Extract<UserRequest, { kind: 'permission' }>): PolicyDecision {
    const { cwd, env, state, eventBus, getRunningPrompt } = this.dependencies;
    // No rule may allow a change in plan mode.
    if (state.modes?.currentModeId === 'plan') return { request };
    const store = new RuleStore(cwd, env);
    const approval = createPermissionReply(request.options, true);
    // Only the tap reports the agent's current working directory.
    const requirements =
      state.source === 'tap' && approval.optionId && getRequirements(request.call, cwd, store.home);
    if (!requirements || requirements.alternatives.flat().some((rule) => store.isOutsideTask(rule)))
      return { request };

    const { allow = [], settings } = getRunningPrompt() ?? {};
    // A script relies on the mode that it passes, regardless of the stored rules.
    const isReadOnlyPrompt = settings?.mode?.toLowerCase() === 'read-only';
    let storedRules: Rule[] | undefined;
    try {
      if (!store.isExposed && !isReadOnlyPrompt) storedRules = store.read();
    } catch (error) {
      eventBus.emitNotice(`Approval is required, because ${getErrorMessage(error)}`);
    }
    const rules = [...this.parsePromptRules(allow), ...(storedRules ?? [])];
    const coveringRules = findCoveringRules(rules, requirements);
    if (coveringRules) {
      const subject = coveringRules.length > 1 ? 'rules' : 'a rule';
      eventBus.emitNotice(`Allowed by ${subject}: ${describeRules(coveringRules)}.`);
      return { response: approval };
    }

    const { suggestedRules } = requirements;
    if (suggestedRules.length === 0) return { request };
    const requestWithRules = { ...request, rules: suggestedRules.map((rule) => formatRule(rule, cwd)) };
    if (!storedRules || suggestedRules.length > MAX_RULES_PER_OPTION || findAlwaysOption(request.options))
      return { request: requestWithRules };
    const insertionIndex = request.options.findIndex(({ optionId }) => optionId === approval.optionId) + 1;
    const options = request.options.toSpliced(insertionIndex, 0, {
      optionId: ALLOW_ALWAYS_OPTION_ID,
      name: `Always allow ${describeRules(suggestedRules)}`,
      kind: 'allow_always',
    });
    const processResponse = async (response: UserResponse): Promise<UserResponse> => {
      if (response.optionId !== ALLOW_ALWAYS_OPTION_ID) return response;
      try {
        await store.add(...suggestedRules);
      } catch (error) {
        eventBus.emitNotice(
          `The call is allowed once, but the rule was not stored: ${getErrorMessage(error)}`,
        );
      }
      return approval;
    };
    return { request: { ...requestWithRules, options }, processResponse };
  }
}
