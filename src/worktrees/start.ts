import { createTask } from './create.js';
import { discardTask } from './discard.js';
import { OpenTask } from './open-task.js';

/** Creates a task, and calls `openSession` with its working directory. If that fails, the task is discarded. */
export async function startTask<Session extends { id: string }>(
  options: { cwd: string; name?: string; env: NodeJS.ProcessEnv; warn(message: string): void },
  openSession: (cwd: string) => Promise<Session>,
): Promise<Session> {
  const { env } = options;
  const { task, cwd, warnings } = await createTask(options);
  for (const warning of warnings) options.warn(warning);
  const session = await openSession(cwd).catch(async (error) => {
    // A failure to discard must not mask the original error.
    await discardTask(task, env).catch(() => {});
    throw error;
  });
  using openTask = await OpenTask.open(task, env);
  openTask.update({ sessionId: session.id });
  return session;
}
