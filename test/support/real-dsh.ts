import { describe, inject } from 'vitest';
import { isDshAtLeast } from '../../fixtures/dsh/install.js';

/** The installed dsh that this run tests: see `InstalledDsh`. */
export const dsh = inject('dsh');

/** True if this run's dsh has at least the major and minor number of `minimum`, such as `0.4`. */
export const isAtLeast = (minimum) => dsh !== undefined && isDshAtLeast(dsh, minimum);

export const describeDsh = (title, body) => describe(`${title} (dsh ${dsh.version})`, body);
