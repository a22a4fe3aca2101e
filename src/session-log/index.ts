export { type ListFilter, listSessionLogs, type SessionLogSummary } from './list.js';
export { getDshHome, getIndexDirectory } from './locate.js';
export { readSessionLog } from './read.js';
export type { CorruptLog } from './scan.js';
export { tailSessionLog } from './tail.js';
