import { gt, valid } from 'semver';

/** The dsh releases that the real-dsh suite has passed on, oldest first. README.md has the same list. */
export const TESTED_DSH_VERSIONS = ['0.1.0-rc.8', '0.1.5-rc.1', '0.2.1-rc.2', '0.4.0-rc.2'] as const;

/** True if `version` is newer than every tested release. A `version` that is not semver counts as newer. */
export const isNewerThanTested = (version: string): boolean =>
  !valid(version) || TESTED_DSH_VERSIONS.every((testedVersion) => gt(version, testedVersion));
