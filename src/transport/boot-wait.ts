import type { TapRequests } from './records.js';

/** The longest time for which the plugin delays a request while dsh boots, measured from the plugin's start. */
export const MAX_BOOT_WAIT_MS = 60_000;

/** The requests that the plugin delays. A host adds `MAX_BOOT_WAIT_MS` to any timeout that it sets for them. */
export const BOOT_DEPENDENT_REQUESTS: ReadonlySet<keyof TapRequests> = new Set([
  'describe',
  'skills',
  'history',
  'keys',
  'storeFeatures',
  'fork',
  'rename',
  'delete',
] as const);
