import { execa } from 'execa';
import { expect, it, onTestFinished } from 'vitest';
import { createHome } from '../../../fixtures/home.js';
import { RuleStore } from '../../../src/session/approvals/rules/store.js';

it('loses no rule that concurrent processes add, and restores none that they remove', async () => {
  const { project, env, remove } = createHome();
  onTestFinished(remove);
  const RULE_COUNT = 40;
  const writers = ['a', 'b', 'c'];
  const script = `
    const { runRulesCommand } = await import(${JSON.stringify(new URL('../../../src/session/commands/rules.ts', import.meta.url))});
    const [writer, cwd, env] = process.argv.slice(1);
    const context = { cwd, env: JSON.parse(env) };
    process.send('ready');
    await new Promise((resolve) => process.once('message', resolve));
    for (let index = 0; index < ${RULE_COUNT}; index++)
      for (const argument of ['add ' + writer + index, 'remove 1']) await runRulesCommand({ context, argument });
    process.disconnect();`;
  const store = new RuleStore(project, env);
  const getTools = (prefix) => Array.from({ length: RULE_COUNT }, (_, index) => `${prefix}${index}`);
  const oldTools = writers.flatMap((writer) => getTools(`old-${writer}`));
  await store.add(...oldTools.map((tool) => ({ tool, sandbox: 'no-escalation' })));
  const nodeArguments = ['--import', 'tsx', '--input-type=module', '--eval', script];
  const children = writers.map((writer) =>
    execa(process.execPath, [...nodeArguments, writer, project, JSON.stringify(env)], { ipc: true }),
  );
  await Promise.all(children.map((child) => child.getOneMessage()));
  await Promise.all(children.map((child) => child.sendMessage('start')));
  await Promise.all(children);
  const tools = store.read().map(({ tool }) => tool);
  expect(tools.sort()).toEqual(writers.flatMap(getTools).sort());
});
