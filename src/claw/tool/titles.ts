import type { Task } from '../client/replies.js';
import { isJsonObject, type JsonObject, parseTrailingObject } from '../json.js';
import { getInputTasks, type OperationName, parseCall } from './operations.js';

/**
 * Title templates. `{key}` is that field of claw's input, and `{tasks}` lists the affected tasks. `[…]` is omitted if
 * its field is absent.
 */
const TITLES: Record<OperationName, string> = {
  context: 'Read the project and its plan',
  'plan.create': 'Create the plan: {title}',
  'plan.start': 'Start the plan',
  'plan.edit': 'Edit the plan',
  'plan.wait': 'Pause the plan',
  'plan.resume': 'Resume the plan',
  'plan.leave': 'Leave the plan unfinished',
  'plan.show': 'Show the plan',
  'plan.done': 'Finish the plan',
  'task.add': 'Add {tasks}',
  'task.edit': 'Edit {tasks}',
  'task.remove': 'Remove {tasks}',
  'task.done': 'Finish {tasks}',
  'subplan.create': 'Create a subplan[ for task {parentTaskId}]',
  search: 'Search the knowledge: {query}',
  'search.index.refresh': 'Rebuild the search index',
  'knowledge.materials': 'Read the finished plan and its conversation',
  'delegate.start': 'Ask the {role}: {brief}',
  'delegate.result': 'Wait for the assignment',
  'delegate.cancel': 'Cancel the assignment',
  'delegate.complete': 'Complete the assignment',
};

/** dsh passes no session to the presenter, so the titles of existing tasks are read from `resultText`. */
export function formatCallTitle(call: unknown, resultText = ''): string {
  try {
    const { operation, input } = parseCall(isJsonObject(call) ? call : {});
    const tasks =
      (parseTrailingObject(resultText)?.changedTasks as Task[] | undefined) ?? getInputTasks(input);
    const names = tasks.map(({ id, title }) => (id ? `task ${id}` : 'a task') + (title ? `: ${title}` : ''));
    const values: JsonObject = { ...input, tasks: names.join(', ') };
    const title = TITLES[operation]
      .replace(/\[(.*\{(\w+)\})\]/, (_, part, key) => (key in values ? part : ''))
      .replace(/\{(\w+)\}/g, (_, key) => String(values[key]));
    return title.replace(/\n.*/s, '').slice(0, 200).toWellFormed();
  } catch {
    // The tool result reports the validation error.
    return 'Call claw with invalid arguments';
  }
}
