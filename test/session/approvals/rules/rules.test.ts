import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import * as fc from 'fast-check';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createHome } from '../../../../fixtures/home.js';
import { findCoveringRules, getRequirements } from '../../../../src/session/approvals/rules/requirements.js';
import { describeRules, formatRule, parseRule } from '../../../../src/session/approvals/rules/rule.js';
import { RuleStore } from '../../../../src/session/approvals/rules/store.js';

function createRulesFixture() {
  const home = createHome();
  onTestFinished(home.remove);
  const hnxHome = join(home.home, '.hnx');
  const getCallRequirements = (name, input, cwd, view) =>
    getRequirements({ name, input, cwd, ...view }, home.project, hnxHome);
  const getSuggestedRule = (...call) => getCallRequirements(...call)?.suggestedRules[0];
  const isAllowed = (rules, ...call) => {
    const requirements = getCallRequirements(...call);
    const parsedRules = [rules].flat().map((rule) => parseRule(rule, home.project));
    return Boolean(requirements && findCoveringRules(parsedRules, requirements));
  };
  return { ...home, hnxHome, getCallRequirements, getSuggestedRule, isAllowed };
}

const FULL_ACCESS = { sandbox_permissions: 'danger-full-access' };

describe('a rule', () => {
  it('with * covers additional literal arguments, and no other shell syntax', () => {
    const { isAllowed } = createRulesFixture();
    const simpleCommands = ['touch', 'touch ../a', ` touch  'a; b' "c && d" e\\;f *.txt '$(g)' ~/h `];
    const compoundCommands = [
      ...[
        '; b',
        ';',
        ' && b',
        ' || b',
        ' | b',
        ' &',
        '\nb',
        ' \\\nb',
        ' # b',
        ' > b',
        ' 2>&1',
        ' < b',
        ' <<< b',
      ],
      ...[
        ' $(b)',
        ' `b`',
        ' "$(b)"',
        ' <(b)',
        ' $B',
        ` \${B:-$(b)}`,
        ' $((b))',
        ' {b,$(b)}',
        ' [$(b)]',
        " 'b",
        ' )',
      ],
    ].map((suffix) => `touch a${suffix}`);
    const otherCommands = [
      'touchy',
      './touch a',
      'PATH=. touch a',
      '>b touch a',
      '(touch a)',
      '! touch a',
      'time touch a',
    ];
    const allowed = [...simpleCommands, ...compoundCommands, ...otherCommands].filter((command) =>
      isAllowed('bash(touch *)', 'bash', { command, ...FULL_ACCESS }),
    );
    expect(allowed).toEqual(simpleCommands);
  });

  it.skipIf(process.platform === 'win32')(
    'with * allows only lines in which bash runs that one command',
    async () => {
      const { isAllowed, project } = createRulesFixture();
      const fragment = fc.constantFrom(...' \'"\\$(){}[]`;&|<>#*?!@=,a', 'mark', '$(mark)', ' mark');
      const samples = await fc.sample(fc.array(fragment, { maxLength: 7 }), { numRuns: 5000 });
      const lines = samples.map((fragments) => `one ${fragments.join('')}`);
      const allowed = lines.filter((command) => isAllowed('bash(one *)', 'bash', { command }));
      const script =
        'one() { echo one; }; mark() { echo ran >&3; }; while IFS= read -r line; do eval "$line"; done 3>&1; ls';
      const { stdout } = execaSync('bash', ['-O', 'extglob', '-c', script], {
        input: `${allowed.join('\n')}\n`,
        cwd: project,
      });
      expect(allowed.length).toBeGreaterThan(300);
      expect(stdout.split('\n')).toEqual(allowed.map(() => 'one'));
    },
  );

  it('applies only to its sandbox, directory and environment', () => {
    const { isAllowed, project, home } = createRulesFixture();
    const [subdirectory, command] = [join(project, 'sub'), 'make'];
    symlinkSync(home, join(project, 'link'), 'junction');
    expect(
      isAllowed('Bash(make) with workspace-write', 'bash', {
        command,
        sandbox_permissions: 'workspace-write',
      }),
    ).toBe(true);
    expect(isAllowed('bash(make) in sub', 'bash', { command, ...FULL_ACCESS }, subdirectory)).toBe(true);
    expect(isAllowed('write(docs/*)', 'write', { file_path: 'docs/a/b', ...FULL_ACCESS })).toBe(true);
    expect(isAllowed('mcp__a__b', 'mcp__a__b', {})).toBe(true);
    expect(isAllowed('bash(make) with workspace-write', 'bash', { command, ...FULL_ACCESS })).toBe(false);
    expect(isAllowed('bash(make)', 'bash', { command: 'make install' })).toBe(false);
    expect(isAllowed('bash(make)', 'bash', { command }, subdirectory)).toBe(false);
    expect(isAllowed('bash(make)', 'bash', { command, workdir: `${project}/link/..` })).toBe(false);
    expect(isAllowed('bash(make)', 'bash', { command, env: { CC: 'x' } })).toBe(false);
    expect(isAllowed('bash(make)', 'pwsh', { command })).toBe(false);
    expect(isAllowed('write(./*)', 'write', { file_path: 'link/a' })).toBe(false);
    expect(isAllowed('write(docs/*)', 'write', { file_path: 'docs2/a' })).toBe(false);
  });

  it('round-trips through formatRule and parseRule', async () => {
    const { getSuggestedRule, project } = createRulesFixture();
    const text = fc
      .array(fc.constantFrom('a', ' ', '*', '(', ')', '\n', ' in ', ' with ', '~'), { minLength: 1 })
      .map((parts) => parts.join(''));
    const call = fc.record({
      name: fc.constantFrom('bash', 'write'),
      text,
      directory: fc.constantFrom('.', 'a b', '..', '~'),
      sandbox_permissions: fc.constantFrom('workspace-write', 'danger-full-access'),
    });
    await fc.assert(
      fc.property(call, ({ name, text, directory, ...otherArguments }) => {
        const suggestedRule = getSuggestedRule(
          name,
          { ...(name === 'bash' ? { command: text } : { file_path: `./${text}` }), ...otherArguments },
          join(project, directory),
        );
        expect(parseRule(formatRule(suggestedRule, project), project)).toEqual(suggestedRule);
      }),
    );
  });

  it.each([
    'npm test',
    'bash()',
    'bash(npm test:*)',
    'bash(a | b *)',
    'bash(a) with root',
    'fetch(a)',
    'write(*.md)',
  ])('%j is rejected', (text) => {
    expect(() => parseRule(text, '.')).toThrow('is not a rule');
  });

  it('is not read from a corrupt or newer file, which stays unchanged, nor from a sandbox-writable directory', async () => {
    const { project, home, env } = createRulesFixture();
    const store = new RuleStore(project, env);
    mkdirSync(join(store.path, '..'), { recursive: true, mode: 0o700 });
    const misspelledContent = {
      version: 1,
      rules: [{ tool: 'bash', subjet: 'a', sandbox: 'workspace-write' }],
    };
    for (const content of ['{', 'null', '{"version":2,"rules":[]}', JSON.stringify(misspelledContent)]) {
      writeFileSync(store.path, content);
      await expect(store.add(parseRule('bash(a)', project))).rejects.toThrow(store.path);
      expect(readFileSync(store.path, 'utf8')).toBe(content);
    }
    expect(() => new RuleStore(home, env).read()).toThrow('rules are disabled');
  });
});

describe('rules for file changes', () => {
  /** The arguments of `isAllowed` for a patch with one operation for each path. */
  const createPatchCall = (project, operationByPath) => {
    const diffs = Object.entries(operationByPath).map(([path, operation]) => ({
      path: join(project, path),
      operation,
    }));
    return ['apply_patch', { input: '', ...FULL_ACCESS }, undefined, { diffs }];
  };

  it.each([
    [['edit(docs/*)'], { 'docs/a': 'update', 'docs/b': 'update' }, true],
    [['edit(docs/*)'], { 'docs/a': 'update', b: 'update' }, false],
    [['edit(docs/*)'], { 'docs/a': 'add' }, false],
    [['edit(docs/*)'], { 'docs/a': 'overwrite' }, false],
    [['edit(docs/*)'], { 'docs/a': 'delete' }, false],
    [['write(docs/*)'], { 'docs/a': 'delete', 'docs/b': 'add', 'docs/c': 'update' }, true],
    [['write(docs/*)'], { 'docs/a': 'delete', b: 'add' }, false],
    [['write(docs/*)'], { a: 'delete', 'docs/b': 'add' }, false],
    [['write(docs/*)', 'edit(b)'], { 'docs/a': 'add', b: 'update' }, true],
    [['write(docs/*) with workspace-write'], { 'docs/a': 'add' }, false],
    [['apply_patch(docs/*)'], { 'docs/a': 'delete' }, true],
    [['apply_patch'], { a: 'delete' }, true],
    [['apply_patch', 'write'], { a: undefined }, false],
    [['apply_patch', 'write'], {}, false],
  ])('%j for the patch %j gives %s', (rules, operationByPath, expected) => {
    const { isAllowed, project } = createRulesFixture();
    expect(isAllowed(rules, ...createPatchCall(project, operationByPath))).toBe(expected);
  });

  it('suggests one exact rule for each path of a patch', () => {
    const { getCallRequirements, project } = createRulesFixture();
    const { suggestedRules } = getCallRequirements(...createPatchCall(project, { a: 'update', b: 'delete' }));
    expect(suggestedRules.map((rule) => formatRule(rule, project))).toEqual(['edit(a)', 'write(b)']);
  });

  it('are described with one phrase for the paths of each tool', () => {
    const { project } = createRulesFixture();
    const rules = ['write(a)', 'edit(b)', 'write(c)', 'save'].map((rule) => parseRule(rule, project));
    expect(describeRules(rules).split('; ')).toEqual([
      `any write or deletion of ${join(project, 'a')}, ${join(project, 'c')}, outside the sandbox`,
      `any edit of ${join(project, 'b')}, outside the sandbox`,
      'every call of save, outside the sandbox',
    ]);
  });

  it('never cover a path in ~/.hnx', () => {
    const { isAllowed, project, hnxHome } = createRulesFixture();
    mkdirSync(hnxHome, { recursive: true });
    symlinkSync(hnxHome, join(project, 'link'), 'junction');
    const rules = ['write', 'edit', 'apply_patch', 'write(./*)', 'mcp__fs__save'];
    expect(isAllowed(rules, ...createPatchCall(project, { a: 'add', 'link/rules/x': 'add' }))).toBe(false);
    expect(isAllowed(rules, 'write', { file_path: 'link/x', ...FULL_ACCESS })).toBe(false);
    expect(isAllowed(rules, 'write', { file_path: '~/.hnx/x', ...FULL_ACCESS })).toBe(false);
    const diffs = [{ path: join(hnxHome, 'x'), operation: 'add' }];
    expect(isAllowed(rules, 'write', { file_path: '~/.hnx/x', ...FULL_ACCESS }, undefined, { diffs })).toBe(
      false,
    );
    expect(isAllowed(rules, 'mcp__fs__save', { files: [{ path: 'link/x' }] })).toBe(false);
    expect(isAllowed(rules, 'mcp__fs__save', {}, undefined, { diffs })).toBe(false);
    expect(isAllowed(rules, 'mcp__fs__save', { files: [{ path: 'x' }] })).toBe(true);
  });

  it('cover no unknown tool outside the sandbox, and none is suggested that covers every call of a tool', () => {
    const { isAllowed, getSuggestedRule } = createRulesFixture();
    expect(getSuggestedRule('run_code', { code: 'return 1' })).toBeUndefined();
    expect(isAllowed('save', 'save', FULL_ACCESS)).toBe(false);
    expect(getSuggestedRule('save', { sandbox_permissions: 'workspace-write' })).toBeUndefined();
    expect(getSuggestedRule('save', {}, undefined, { kind: 'edit' })).toBeUndefined();
    expect(getSuggestedRule('mcp__db__query', { sql: 'SELECT 1' })).toBeUndefined();
    expect(isAllowed('mcp__db__query', 'mcp__db__query', { sql: 'SELECT 1' })).toBe(true);
  });

  it('in the format of hnx-tap 0.2.1 cover a patch', () => {
    const { project, env, getCallRequirements } = createRulesFixture();
    const store = new RuleStore(project, env);
    mkdirSync(join(store.path, '..'), { recursive: true, mode: 0o700 });
    const rules = [
      { tool: 'write', subject: join(project, 'docs'), open: true, sandbox: 'danger-full-access' },
    ];
    writeFileSync(store.path, JSON.stringify({ version: 1, project, rules }));
    const requirements = getCallRequirements(...createPatchCall(project, { 'docs/a': 'add' }));
    expect(findCoveringRules(store.read(), requirements)).toEqual([parseRule('write(docs/*)', project)]);
  });
});
