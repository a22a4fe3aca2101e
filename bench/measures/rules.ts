/** Measures a tool call that a rule allows, compared with one that the editor allows immediately. */
import { parseRule } from '../../src/session/approvals/rules/rule.js';
import { RuleStore } from '../../src/session/approvals/rules/store.js';
import { createAgents, withSession } from '../agents.js';
import type { Measure } from '../context.js';
import type { Row } from '../report.js';

export const measureRules: Measure = (context) => {
  const { tap } = createAgents(context);
  const { project, env } = tap.home;
  const ruleCounts = { none: 0, few: 1, many: context.selectSize(5000, 20) };
  const args = {
    command: 'true',
    description: 'Nothing',
    sandbox_permissions: 'danger-full-access',
    justification: 'timing',
  };

  return withSession(tap, async (client, sessionId) => {
    let requestCount = 0;
    client.onRequest = () => ++requestCount && { outcome: { outcome: 'selected', optionId: 'allow-once' } };
    /** Measured from the end of the model's tool call to its next request. Only the last rule matches the call. */
    async function measureCall(variant: keyof typeof ruleCounts): Promise<{ ms: number }> {
      const texts = Array.from({ length: ruleCounts[variant] }, (_, index) =>
        index ? `bash(tool${index} run *)` : 'bash(true *)',
      );
      await new RuleStore(project, env).update(() => texts.reverse().map((text) => parseRule(text, project)));
      let [startedAt, endedAt] = [0, 0];
      requestCount = 0;
      await client.prompt(
        sessionId,
        context.model.script(
          [{ tool: 'bash', args }, () => (startedAt = performance.now())],
          [() => (endedAt = performance.now()), 'Done.'],
        ),
      );
      if (requestCount !== Number(variant === 'none'))
        throw new Error(
          `with ${ruleCounts[variant]} rules, the editor received ${requestCount} permission requests`,
        );
      return { ms: endedAt - startedAt };
    }
    await measureCall('few');
    const results = await context.collectSamples(9, ['none', 'few', 'many'], measureCall);
    return (['few', 'many'] as const).map(
      (variant): Row => ({
        measure: `a call that the last of ${ruleCounts[variant]} rules allows`,
        unit: 'ms',
        candidate: results[variant]('ms'),
        baseline: ['allowed by the editor', results.none('ms')],
      }),
    );
  });
};
