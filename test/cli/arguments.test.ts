import { describe, expect, it } from 'vitest';
import { escapeTextArguments, isImplicitChat, unescapeTextArgument } from '../../src/cli/arguments.js';
import { createProgram } from '../../src/cli/program.js';
import { createCliFixture } from '../support/cli-fixture.js';

/** Parses `args` with the real definitions, and runs no command. */
function parseArguments(args) {
  const program = createProgram();
  let parsed: unknown;
  for (const command of [program, ...program.commands]) command.configureOutput({ writeErr: () => {} });
  for (const command of program.commands)
    command.action(() => {
      parsed = { operands: command.processedArgs.map(unescapeTextArgument), options: command.opts() };
    });
  program.parse(escapeTextArguments(program, args), { from: 'user' });
  return parsed;
}

describe('text that starts with a dash', () => {
  it.each([
    '- first item',
    '---',
    '---\ntitle: x\n---\nbody',
    '--- a/file.js',
    '--verbose is broken',
    '--json is broken',
    '--mode does not work',
    '--help me',
    '-c fails',
    '-rf is dangerous',
    '-Very odd',
    '-5 degrees',
    '-- a SQL comment',
    '->next',
    '-第一项',
    '--verbose坏了',
    '--verbose\nis broken',
    '--flag is a=b',
  ])('%j is a prompt or a title', (text) => {
    for (const name of ['run', 'chat'])
      expect(parseArguments([name, '--json', text, 'more', '-m', 'x'])).toEqual({
        operands: [[text, 'more']],
        options: { json: true, model: 'x' },
      });
    expect(parseArguments(['rename', 'abc', text]).operands).toEqual(['abc', [text]]);
  });

  it.each(['--jsno', '--verbose', '-x', '-json', '--sytem-prompt=be brief', '--mode read-only'])(
    '%j is an unknown option',
    (flag) => {
      expect(() => parseArguments(['run', '- item', flag])).toThrow(`unknown option '${flag}'`);
    },
  );

  it.each([
    [['--system-prompt', '- be brief'], { systemPrompt: '- be brief' }],
    [['--system-prompt=- be brief'], { systemPrompt: '- be brief' }],
    [['-cf', '- notes.txt'], { continue: true, file: ['- notes.txt'] }],
    [['-mprovider/name'], { model: 'provider/name' }],
  ])('%j remains an option with its value', (args, options) => {
    expect(parseArguments(['run', ...args, 'x'])).toEqual({ operands: [['x']], options });
  });
});

describe('the default command', () => {
  it.each([
    [[], true],
    [['-c'], true],
    [['--model', 'sessions', '-r'], true],
    [['fix the bug'], true],
    [['-c', '修复'], true],
    [['sesions'], false],
    [['help', 'run'], false],
    [['--help'], false],
    [['-V'], false],
  ])('for %j, chat is selected: %s', (args, expected) => {
    expect(isImplicitChat(createProgram(), args)).toBe(expected);
  });

  it('rejects a command after an option', () => {
    expect(() => isImplicitChat(createProgram(), ['--json', 'sessions'])).toThrow(
      'a command must come first',
    );
  });
});

describe('the built CLI', () => {
  it('sends a prompt that starts with a dash unchanged', async () => {
    const cliFixture = await createCliFixture();
    expect(await cliFixture.runPiped(['run', '- first item'])).toMatchObject({
      exitCode: 0,
      stdout: '- first item\n',
    });
  });

  it('opens the chat on a terminal, and prints the help in a pipe', async () => {
    const cliFixture = await createCliFixture();
    expect(await cliFixture.runPiped([])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining('Usage: hnx-tap'),
    });
    const terminal = cliFixture.terminal([]);
    await terminal.waitForText('›');
    terminal.type('hello\r');
    await terminal.waitForText(/hello.*\nhello/s);
  });

  it('rejects a mistyped command on a terminal', async () => {
    const terminal = (await createCliFixture()).terminal(['sesions']);
    expect(await terminal.exited).toBe(2);
    expect(terminal.text()).toContain('Did you mean sessions?');
  });
});
