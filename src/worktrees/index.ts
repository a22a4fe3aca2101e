export { getTasksDirectory } from '../os/worktree-paths.js';
export { type ApplyOptions, type ApplyResult, applyTask } from './apply.js';
export { getTaskDiff, getTaskStats, type TaskStats } from './diff.js';
export { type DiscardResult, discardTask } from './discard.js';
export { findTaskById, listTasks } from './lookup.js';
export { startTask } from './start.js';
export { findWorktreeTask, hasWorktree, type WorktreeTask } from './task-record.js';
