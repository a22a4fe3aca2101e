import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { createHome } from '../../fixtures/home.js';
import { createTask } from '../../src/worktrees/create.js';

/** Returns helpers for the working tree at `root`. */
export function openWorkingTree(root, env) {
  const settings = ['user.name=Test', 'user.email=test@localhost', 'protocol.file.allow=always'];
  const runGit = (...args) =>
    execFileSync('git', [...settings.flatMap((setting) => ['-c', setting]), ...args], {
      cwd: root,
      env,
      encoding: 'utf8',
      stdio: 'pipe',
    });
  const writeFiles = (files) => {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), content);
    }
  };
  const commitFiles = (files) => {
    writeFiles(files);
    runGit('add', '--all');
    runGit('commit', '--message', 'Commit');
  };
  const getPath = (path) => join(root, path);
  return {
    runGit,
    writeFiles,
    commitFiles,
    getPath,
    readFile: (path) => readFileSync(getPath(path), 'utf8'),
  };
}

export function createRepository(root, env, files) {
  mkdirSync(root, { recursive: true });
  const workingTree = openWorkingTree(root, env);
  workingTree.runGit('init');
  if (files) workingTree.commitFiles(files);
  return workingTree;
}

export function createProject(files) {
  const { project, home, env, remove } = createHome();
  onTestFinished(remove);
  const checkout = createRepository(project, env, files);
  async function startTask(name = 'task') {
    const { task, warnings } = await createTask({ cwd: project, name, env });
    return { task, warnings, worktree: openWorkingTree(task.directory, env) };
  }
  return { project, home, env, checkout, startTask };
}
