import type { Modes } from '../../session/api.js';

// An allowlist, so that neither danger-full-access nor an unknown preset is one key press away.
const MODE_CYCLE = ['read-only', 'workspace-write', 'plan'];

/** Returns the mode after `currentMode`. A mode outside the cycle is followed by the first one. */
export function getNextMode(modes: Modes | undefined, currentMode: string | undefined): string | undefined {
  const cycle = MODE_CYCLE.filter((mode) => modes?.availableModes.some(({ id }) => id === mode));
  return cycle[(cycle.indexOf(currentMode?.toLowerCase() ?? '') + 1) % cycle.length];
}
