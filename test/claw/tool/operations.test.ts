import { describe, expect, it } from 'vitest';
import { describeOperations, OPERATION_NAMES, parseCall } from '../../../src/claw/tool/operations.js';
import { parseHint, translateGuidance } from '../../../src/claw/workflow/hints.js';

const id = 'a'.repeat(64);

describe('the operations table', () => {
  it.each([
    [
      'plan.create',
      { title: 'T', goal_text: 'G', template: 'x', force_planning: true },
      { title: 'T', goalText: 'G', templateName: 'x', forcePlanning: true },
    ],
    [
      'plan.start',
      { rule: 'R', reference: { path: 'a', why: 'b' }, tasks: [{ title: 'A' }] },
      { updates: { rules: ['R'], references: [{ path: 'a', why: 'b' }] }, appendTasks: [{ title: 'A' }] },
    ],
    [
      'plan.edit',
      { goal: 'first', goalText: 'second', status: 'process.wait' },
      {
        operations: [
          { type: 'plan.update', updates: { goalText: 'first' } },
          { type: 'plan.status', status: 'process.wait' },
        ],
      },
    ],
    [
      'plan.edit',
      { operations: [{ type: 'task.remove', id: 3 }] },
      { operations: [{ type: 'task.remove', id: 3 }] },
    ],
    ['plan.resume', { id: 'Name' }, { planId: 'Name' }],
    ['plan.show', undefined, { simple: false }],
    [
      'plan.done',
      { retrospective: 'R', follow_up: 'F', issues: null },
      { retrospectiveSummary: 'R', followUps: ['F'] },
    ],
    ['task.add', { title: 'A', detail: 'B' }, { tasks: [{ title: 'A', detail: 'B' }] }],
    [
      'task.edit',
      { task_id: 2, status: 'blocked', choice: 'c' },
      { taskId: 2, taskStatus: 'blocked', taskChoiceId: 'c' },
    ],
    ['task.done', { tasks: [{ taskId: 2, choice: 'c' }] }, { tasks: [{ id: 2, choiceId: 'c' }] }],
    ['subplan.create', { parent: 'P', task_id: 2 }, { parentTaskName: 'P', parentTaskId: 2 }],
    ['subplan.create', undefined, {}],
    ['plan.start', {}, {}],
    ['plan.create', { title: 'T', add_tasks: [{ title: 'A' }] }, { title: 'T', tasks: [{ title: 'A' }] }],
    ['task.remove', { task_id: 2 }, { tasks: [{ id: 2 }] }],
  ])("maps %s %j to claw's input", (operation, args, input) => {
    expect(parseCall({ operation, args })).toEqual({ operation, input });
  });

  it.each([
    ['plan.wait', { session: 's', host: 'h' }, 'Unsupported plan.wait argument(s): session, host'],
    ['task.add', { tasks: [{ title: 'A', owner: 'B' }] }, 'Unsupported task.add argument(s): tasks[0].owner'],
    ['task.done', { id: '2' }, 'id: expected integer from 1, got "2"'],
    ['task.edit', { title: 'A' }, 'id: expected integer from 1, got nothing'],
    ['task.done', {}, 'task.done needs either id or tasks'],
    ['task.done', { id: 2, tasks: [{ id: 3 }] }, 'task.done needs either id or tasks'],
    ['plan.create', { title: 'T', scope: 'session' }, 'Unsupported plan.create argument(s): scope'],
    ['plan.start', { rules: ['A', 5] }, 'rules[1]: expected string, got 5'],
    ['plan.edit', { goal: 'G', operations: [{ type: 'task.remove', id: 3 }] }, 'or else operations alone'],
    ['plan.edit', { operations: [{ type: 'task.explode' }] }, 'operations[0]: expected {type: "plan.update"'],
    ['plan.show', 'simple', 'args: expected object'],
    ['delegate.start', { role: 'researcher', brief: 'x'.repeat(24_001) }, 'text of 1 to 24000 characters'],
    ['delegate.result', { assignment_id: '../x' }, 'expected 64 hex digits'],
    ['delegate.complete', { assignment_id: id, status: 'failed', result: 'R' }, 'needs error, and no result'],
    ['constructor', {}, 'Unknown operation "constructor"'],
  ])('rejects an invalid %s (%#) and names the expected value', (operation, args, message) => {
    expect(() => parseCall({ operation, args })).toThrow(message);
  });

  it('describes every operation with its arguments', () => {
    const lines = describeOperations().split('\n');
    expect(lines.slice(0, -1).map((line) => line.split('(')[0])).toEqual(OPERATION_NAMES);
    expect(lines).toContainEqual(expect.stringContaining('search(query: text, limit?: integer from 1)'));
  });
});

describe("claw's hints", () => {
  it.each([
    ['claw task done --id 1 --choice <choice>', 'task.done', { id: 1, choice: '<choice>' }],
    ['claw task edit --id 4 --status in_progress', 'task.edit', { id: 4, status: 'in_progress' }],
    [
      'claw plan done --retrospective "<a b>" [--key-decision "<c>"]',
      'plan.done',
      { retrospective: '<a b>', key_decisions: ['<c>'] },
    ],
    [
      'claw plan start --acceptance "<a>" --add-task "<t>" --detail "<d>"',
      'plan.start',
      { acceptance: ['<a>'], add_tasks: [{ title: '<t>', detail: '<d>' }] },
    ],
    ['claw plan resume <planId>', 'plan.resume', { plan_id: '<planId>' }],
    ['claw plan show --simple', 'plan.show', { simple: true }],
    ['claw search --query', 'search', { query: '<query>' }],
    ['claw search index --refresh', 'search.index.refresh', {}],
  ])('converts %s to a call that the tool accepts', (command, operation, args) => {
    expect(parseHint(command)).toEqual({ operation, args });
    expect(parseCall({ operation, args }).operation).toBe(operation);
  });

  it('translates a command that is quoted without the name of the program', () => {
    const notes = 'Use `task done` in `process.active`, then `search`.';
    expect(translateGuidance({ notes }).notes).toBe(
      'Use `claw_run task.done` in `process.active`, then `search`.',
    );
  });

  it('drops the steps that host actions replace, and keeps a command that has no operation', () => {
    const nextsteps = [
      '1. Call `update_plan`.',
      '2. Run `claw plan resume`.',
      '3. Run `claw check`, see claw-kit:config.',
    ];
    expect(translateGuidance({ nextsteps }).nextsteps).toEqual([
      'Run `claw_run plan.resume`.',
      'Run `claw check`, see the config skill.',
    ]);
  });
});
