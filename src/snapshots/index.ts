export { UndoHistory } from './history/undo-history.js';
export { migrateLegacyStore } from './maintenance/migration.js';
export {
  copySessionSnapshots,
  deleteSessionSnapshots,
  enforceSizeLimit,
  maintainStores,
} from './maintenance/retention.js';
export { createPatch } from './patch.js';
export { executeRestore } from './restore/restore.js';
export { resolveWorkspace, SnapshotStore, SnapshotsUnavailableError } from './store/store.js';
