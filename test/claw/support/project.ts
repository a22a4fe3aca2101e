import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { readJson, writeJson } from '../../../fixtures/claw/store.js';
import { getProcessTable } from '../../../src/os/process-table.js';

let projectCount = 0;

export const isRunning = (pid) => getProcessTable().readSync([pid]).length > 0;

/** Lists a session's claw processes. The pids in the fake claw's log belong to the sandbox's pid namespace. */
export const listClawProcesses = async (sessionId) =>
  (await getProcessTable().read()).filter(({ command }) => command.includes(`${sessionId} --host`));

/** Creates a project directory in `parent`, with the fake claw's `settings`. Its name contains a space and CJK. */
export function createProject(parent, settings) {
  const directory = join(parent, `项目 ${++projectCount}`);
  const logFile = join(directory, 'fake-claw.log');
  const configureClaw = (nextSettings) => writeJson(join(directory, 'fake-claw.json'), nextSettings);
  mkdirSync(directory);
  if (settings) configureClaw(settings);
  /** Returns the fake claw's log entries, optionally only those of the command or operation `name`. */
  const readLog = (name) =>
    (existsSync(logFile) ? readFileSync(logFile, 'utf8').split('\n').slice(0, -1) : [])
      .map((line) => JSON.parse(line))
      .filter((entry) => !name || entry.name === name);
  /** Calls `edit` to mutate the contents of `.claw/project.json`. */
  const editProjectSettings = (edit) => {
    const file = join(directory, '.claw', 'project.json');
    const projectSettings = readJson(file);
    edit(projectSettings);
    writeJson(file, projectSettings);
  };
  return { directory, configureClaw, readLog, editProjectSettings };
}
