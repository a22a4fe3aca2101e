/** The caller's input cannot create or identify a task. */
export class TaskInputError extends Error {
  override name = 'TaskInputError';
}
