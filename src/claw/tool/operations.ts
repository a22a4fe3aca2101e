import type { Task } from '../client/replies.js';
import { ClawError } from '../errors.js';
import type { JsonObject } from '../json.js';
import {
  type Argument,
  type Arguments,
  type ArgumentType,
  anyObjectType,
  booleanType,
  createArgumentError,
  createEnumType,
  createIntegerType,
  createListType,
  createObjectType,
  createTaggedUnionType,
  createTextType,
  digestType,
  formatSignature,
  parseArguments,
  stringType,
} from './arguments.js';

interface Operation {
  description: string;
  /** True if the operation also accepts `PLAN_FIELDS`. */
  acceptsPlanFields?: true;
  args?: Arguments;
  /** Converts `values` to claw's input. For an invalid combination, returns a string that describes the valid ones. */
  toInput?(values: JsonObject): JsonObject | string;
}

/** `key` is the name in claw's input. `aliases` are other names that models use. */
function defineOptional(type: ArgumentType, key?: string, ...aliases: string[]): Argument {
  return { type, key, aliases };
}
function defineRequired(type: ArgumentType, key?: string, ...aliases: string[]): Argument {
  return { type, key, aliases, required: true };
}
const isEmpty = (values: JsonObject): boolean => Object.keys(values).length === 0;

const textType = createTextType();
const stringListType = createListType(stringType);
const taskIdType = createIntegerType(1);
const taskStatusType = createEnumType('pending', 'in_progress', 'subagent_running', 'done', 'blocked');
const planStatusType = createEnumType(
  ...['prepare.requirements', 'prepare.review', 'process.discussing', 'process.active', 'process.wait'],
  ...['end.completed', 'end.closed', 'end.leave'],
);

const PLAN_FIELDS: Arguments = {
  goal: defineOptional(stringType, 'goalText', 'goal_text'),
  requirements: defineOptional(stringType, 'requirementsSummary', 'requirements_summary'),
  summary: defineOptional(stringType, 'planSummary', 'plan_summary'),
  questions: defineOptional(stringListType, 'openQuestions', 'open_questions', 'question'),
  acceptance: defineOptional(stringListType, 'acceptanceCriteria', 'acceptance_criteria'),
  rules: defineOptional(stringListType, 'rules', 'rule'),
  key_decisions: defineOptional(stringListType, 'keyDecisions', 'key_decision'),
  references: defineOptional(
    createListType(createObjectType({ path: defineRequired(textType), why: defineRequired(stringType) })),
    'references',
    'reference',
  ),
  remove_questions: defineOptional(stringListType, 'removeOpenQuestions', 'remove_open_questions'),
  remove_acceptance: defineOptional(stringListType, 'removeAcceptanceCriteria', 'remove_acceptance_criteria'),
  remove_rules: defineOptional(stringListType, 'removeRules', 'remove_rule'),
  remove_key_decisions: defineOptional(stringListType, 'removeKeyDecisions', 'remove_key_decision'),
  remove_reference_paths: defineOptional(
    stringListType,
    'removeReferencePaths',
    'remove_references',
    'remove_reference',
  ),
  retrospective: defineOptional(stringType, 'retrospectiveSummary', 'retrospective_summary'),
  what_worked: defineOptional(stringListType, 'whatWorked'),
  issues: defineOptional(stringListType, 'issues', 'issue'),
  follow_ups: defineOptional(stringListType, 'followUps', 'follow_up'),
};

const NEW_TASK = { title: defineRequired(textType), detail: defineOptional(stringType) };
const CHOICE = defineOptional(textType, 'choiceId', 'choice_id');
const DONE_TASK = { id: defineRequired(taskIdType, 'id', 'task_id', 'taskId'), choice: CHOICE };
const TEMPLATE = {
  template: defineOptional(textType, 'templateName', 'template_name'),
  template_file: defineOptional(textType, 'templateFile'),
};
const ASSIGNMENT = { assignment_id: defineRequired(digestType, 'assignmentId') };
const OUTCOME = {
  result: defineOptional(createTextType(64_000)),
  error: defineOptional(createTextType(8000)),
};

const PLAN_EDIT = createTaggedUnionType({
  'plan.update': { updates: defineRequired(createObjectType(PLAN_FIELDS, '{plan fields}')) },
  'plan.status': { status: defineRequired(planStatusType) },
  'task.add': NEW_TASK,
  'task.edit': {
    ...DONE_TASK,
    title: defineOptional(textType),
    detail: defineOptional(stringType),
    status: defineOptional(taskStatusType),
  },
  'task.remove': { id: DONE_TASK.id },
});

/** Defines an operation that accepts either the arguments of one `task` or a `tasks` list. */
const defineTaskBatch = (
  task: Arguments,
  requiredKey: string,
  ...aliases: string[]
): Omit<Operation, 'description'> => ({
  args: {
    ...Object.fromEntries(
      Object.entries(task).map(([name, argument]) => [name, { ...argument, required: undefined }]),
    ),
    tasks: defineOptional(createListType(createObjectType(task)), 'tasks', ...aliases),
  },
  toInput({ tasks, ...singleTask }) {
    if (!tasks && requiredKey in singleTask) return { tasks: [singleTask] };
    return Array.isArray(tasks) && tasks.length > 0 && isEmpty(singleTask)
      ? { tasks }
      : `either ${requiredKey} or tasks`;
  },
});

function validateOutcome(values: JsonObject): JsonObject | string {
  const [requiredKey, forbiddenKey] = values.status === 'failed' ? ['error', 'result'] : ['result', 'error'];
  return requiredKey in values && !(forbiddenKey in values)
    ? values
    : `${requiredKey}, and no ${forbiddenKey}, for this status`;
}

/** The single source for validation, input mapping, the tool description and hint translation. */
const OPERATIONS = {
  context: { description: "the project and this session's plan" },
  'plan.create': {
    description:
      'a new plan, in place of the current one; with tasks it is active at once, else task 1 is planning',
    args: {
      title: defineRequired(textType),
      task_name: defineOptional(textType, 'taskName'),
      goal: defineOptional(stringType, 'goalText', 'goal_text'),
      description: defineOptional(stringType),
      ...TEMPLATE,
      status: defineOptional(planStatusType, 'planStatus'),
      force_planning: defineOptional(booleanType, 'forcePlanning'),
      tasks: defineOptional(createListType(createObjectType(NEW_TASK)), 'tasks', 'add_tasks'),
      knowledge_capture: defineOptional(booleanType, 'knowledgeCapture'),
    },
  },
  'plan.start': {
    description: 'end planning and begin the work',
    acceptsPlanFields: true,
    args: { add_tasks: defineOptional(createListType(createObjectType(NEW_TASK)), 'appendTasks', 'tasks') },
    toInput: ({ appendTasks, ...updates }) => ({ appendTasks, ...(!isEmpty(updates) && { updates }) }),
  },
  'plan.edit': {
    description: 'change fields or status, or apply operations in order',
    acceptsPlanFields: true,
    args: { status: defineOptional(planStatusType), operations: defineOptional(createListType(PLAN_EDIT)) },
    toInput({ operations, status, ...updates }) {
      const implied = [
        ...(isEmpty(updates) ? [] : [{ type: 'plan.update', updates }]),
        ...(status ? [{ type: 'plan.status', status }] : []),
      ];
      if (Boolean(operations) === implied.length > 0)
        return 'plan fields or status, or else operations alone';
      return { operations: operations ?? implied };
    },
  },
  'plan.wait': { description: 'pause the plan' },
  'plan.resume': {
    description: 'continue the current plan, or the one named',
    args: { plan_id: defineOptional(textType, 'planId', 'id') },
  },
  'plan.leave': { description: 'leave the plan unfinished' },
  'plan.show': {
    description: 'the plan and its tasks',
    args: { simple: defineOptional(booleanType) },
    toInput: ({ simple = false }) => ({ simple }),
  },
  'plan.done': {
    description: 'finish the plan; needs a retrospective unless knowledge_capture is false',
    acceptsPlanFields: true,
  },
  'task.add': { description: 'add one task or several', ...defineTaskBatch(NEW_TASK, 'title', 'add_tasks') },
  'task.edit': {
    description: 'change a task',
    args: {
      id: defineRequired(taskIdType, 'taskId', 'task_id'),
      title: defineOptional(textType, 'taskTitle'),
      detail: defineOptional(stringType, 'taskDetail'),
      status: defineOptional(taskStatusType, 'taskStatus'),
      choice: defineOptional(textType, 'taskChoiceId', 'choice_id', 'choiceId'),
    },
  },
  'task.remove': {
    description: 'remove one task or several',
    ...defineTaskBatch({ id: DONE_TASK.id }, 'id'),
  },
  'task.done': { description: 'finish one task or several', ...defineTaskBatch(DONE_TASK, 'id') },
  'subplan.create': {
    description:
      "a plan for the current task; parent (the plan's taskName) and task_id, if given, must be the current ones",
    args: {
      parent: defineOptional(textType, 'parentTaskName', 'parent_task_name'),
      task_id: defineOptional(taskIdType, 'parentTaskId', 'taskId', 'parent_task_id'),
      ...TEMPLATE,
    },
  },
  search: {
    description: "search the project's knowledge",
    args: { query: defineRequired(textType), limit: defineOptional(createIntegerType(1)) },
  },
  'search.index.refresh': { description: 'rebuild the search index' },
  'knowledge.materials': {
    description: 'finalizers only: a finished plan and its conversation',
    args: {
      source_session_key: defineRequired(textType, 'sourceSessionKey'),
      source_plan: defineRequired(textType, 'sourcePlan'),
    },
  },
  'delegate.start': {
    description: 'give a brief to a subagent',
    args: {
      role: defineRequired(createEnumType('researcher', 'feature-architect')),
      brief: defineRequired(createTextType(24_000)),
      output: defineOptional(createEnumType('auto', 'reply', 'report')),
    },
  },
  'delegate.result': {
    description: 'wait for an assignment, by default 30 s',
    args: { ...ASSIGNMENT, wait_ms: defineOptional(createIntegerType(0, 120_000), 'waitMs') },
  },
  'delegate.cancel': { description: 'cancel an assignment and stop its worker', args: ASSIGNMENT },
  'delegate.complete': {
    description: 'workers only: submit the outcome of the assignment',
    args: {
      ...ASSIGNMENT,
      status: defineRequired(createEnumType('completed', 'failed')),
      ...OUTCOME,
      document_path: defineOptional(textType, 'documentPath'),
    },
    toInput: validateOutcome,
  },
} satisfies Record<string, Operation>;

export type OperationName = keyof typeof OPERATIONS;
export const OPERATION_NAMES = Object.keys(OPERATIONS) as OperationName[];

export const isOperation = (name: string): name is OperationName => Object.hasOwn(OPERATIONS, name);

export function getOperationArguments(name: OperationName): Arguments {
  const { acceptsPlanFields, args }: Operation = OPERATIONS[name];
  return { ...(acceptsPlanFields && PLAN_FIELDS), ...args };
}

export function describeOperations(): string {
  const lines = Object.entries<Operation>(OPERATIONS).map(
    ([name, { description, acceptsPlanFields, args = {} }]) => {
      const parameterList = [acceptsPlanFields && 'plan fields', formatSignature(args)]
        .filter(Boolean)
        .join(', ');
      return `${name}(${parameterList}): ${description}`;
    },
  );
  return [...lines, `Plan fields (lists append): ${formatSignature(PLAN_FIELDS)}`].join('\n');
}

const CALL = { operation: defineRequired(stringType), args: defineOptional(anyObjectType) };
type Call = { operation: string; args?: JsonObject };

/** Parses the tool's arguments into an operation and claw's input for it. Throws a `ClawError` if they are invalid. */
export function parseCall(call: JsonObject): { operation: OperationName; input: JsonObject } {
  const { operation, args = {} } = parseArguments(CALL, call, 'claw_run') as Call;
  if (!isOperation(operation)) {
    const message = `Unknown operation "${operation}". Use one of: ${OPERATION_NAMES.join(', ')}.`;
    throw new ClawError('CLAW_UNKNOWN_OPERATION', message);
  }
  const values = parseArguments(getOperationArguments(operation), args, operation);
  const input = (OPERATIONS[operation] as Operation).toInput?.(values) ?? values;
  if (typeof input === 'string') throw createArgumentError(operation, `${operation} needs ${input}.`);
  return { operation, input };
}

/** Returns the tasks that the `input` of a `task.*` operation refers to. */
export const getInputTasks = (input: JsonObject): Partial<Task>[] =>
  (input.tasks as Task[] | undefined) ?? [{ id: input.taskId as number }];
