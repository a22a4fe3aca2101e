import { isPathInside, resolveRealPath } from '../os/sandbox-paths.js';
import { isInterrupted, listTaskRecords, type TaskRecord } from '../session/prompts/task-store.js';
import { connectAttachOnlyHost, listDaemons, SILENT_LISTENER } from './connect.js';
import { isOwnBuild } from './discovery-file.js';

/** Lists the sessions that any process is running a prompt for in `directory`, a real path. */
export async function listWorkingSessions(directory: string, env: NodeJS.ProcessEnv): Promise<TaskRecord[]> {
  const records: TaskRecord[] = [];
  for (const record of listTaskRecords(env))
    if (
      record.task &&
      isPathInside(directory, resolveRealPath(record.cwd)) &&
      !(await isInterrupted(record.task))
    )
      records.push(record);
  return records;
}

/** Closes the daemon's sessions in `directory`, a real path. Throws if a session there is beyond this process's control. */
export async function endSessionsIn(directory: string, env: NodeJS.ProcessEnv): Promise<void> {
  const isInDirectory = ({ cwd }: { cwd: string }): boolean => isPathInside(directory, resolveRealPath(cwd));
  const endedIds = new Set<string>();
  for (const daemon of await listDaemons(env))
    for (const { sessionId } of daemon.sessions.filter(isInDirectory)) {
      if (!isOwnBuild(daemon))
        throw new Error(
          `session ${sessionId} is live in the daemon of another build. Run \`hnx-tap close ${sessionId}\` first.`,
        );
      const host = (await connectAttachOnlyHost(env))?.(SILENT_LISTENER);
      try {
        await (await host?.open({ kind: 'watch', sessionId }))?.end();
      } finally {
        await host?.close();
      }
      endedIds.add(sessionId);
    }
  for (const { sessionId, task } of await listWorkingSessions(directory, env))
    if (!endedIds.has(sessionId))
      throw new Error(
        `session ${sessionId} is working in ${directory}, in process ${task?.owner?.pid}, outside the daemon. Stop it first.`,
      );
}
