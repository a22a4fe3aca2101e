/** Applies a session's `TurnSetup`: the added system prompt, the step limit, and which text may invoke a skill. */

import { tryOrUndefined } from '../../os/try.js';
import { NOTE_START, STEP_LIMIT, type TapHandlers, type TurnSetup } from '../../transport/records.js';
import type { Context, Session, StepMessage } from '../dsh.js';
import { requireAgent } from '../lookup.js';

const SECTION_NAME = 'hnx_system_prompt';
// dsh sorts sections by `order`. The highest order of a built-in section is about 10,000.
const SECTION_ORDER = 1_000_000;

/** dsh loads a skill for each `/name` in a user message. This removes those named only in piped text or in a file. */
function removeQuotedSkills(messages: StepMessage[], pipedStart: string = NOTE_START): StepMessage[] {
  if (!messages.some(({ source }) => source.kind === 'skill-invocation')) return messages;
  const words = messages.flatMap(({ source, content }) => {
    const text = source.kind === 'user' ? content.map((block) => block.text).join('\n') : '';
    const [beforeNotes = ''] = text.split(NOTE_START, 1);
    const [typedText = ''] = beforeNotes.split(pipedStart, 1);
    return typedText.split(/\s/);
  });
  return messages.filter(
    ({ source }) => source.kind !== 'skill-invocation' || words.includes(`/${source.name}`),
  );
}

export function createSetupHandlers(ctx: Context): Pick<TapHandlers, 'setUp'> {
  const setups = new WeakMap<Session, TurnSetup & { stepCount: number }>();

  ctx.on('system-prompt/assemble', async (_assembly, context, next) => {
    const assembly = await next();
    const extendedAssembly = tryOrUndefined(() => {
      // From 0.4 on, an omitted section stays in effect, even after a resume. An empty section clears it.
      const text = (context.agent && setups.get(context.agent.session)?.systemPrompt) ?? '';
      // dsh expands each `{{name}}` in a section, but not in the value of a variable.
      const sections = [
        ...assembly.sections,
        { name: SECTION_NAME, text: text && `{{${SECTION_NAME}}}`, order: SECTION_ORDER },
      ];
      return { ...assembly, sections, variables: { ...assembly.variables, [SECTION_NAME]: text } };
    });
    return extendedAssembly ?? assembly;
  });

  ctx.on(
    'agent/pre-step',
    async (step, next) => {
      const exceedsStepLimit = tryOrUndefined(() => {
        const setup = setups.get(step.agent.session);
        if (!setup?.maxSteps || ++setup.stepCount <= setup.maxSteps) return false;
        // Unlike a rejected step, a cancellation records its reason in the log.
        step.agent.cancel({ kind: 'hook', reason: STEP_LIMIT });
        return true;
      });
      if (exceedsStepLimit) return { kind: 'reject' };
      const decision = await next();
      const messages = tryOrUndefined(
        () =>
          decision.messages &&
          removeQuotedSkills(decision.messages, setups.get(step.agent.session)?.pipedStart),
      );
      return messages && messages !== decision.messages ? { ...decision, messages } : decision;
    },
    // A later hook may compact the conversation, which is a model request too.
    { prepend: true },
  );

  return {
    setUp(sessionId, setup) {
      setups.set(requireAgent(ctx, sessionId).session, { ...setup, stepCount: 0 });
    },
  };
}
