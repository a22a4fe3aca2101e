import gte from 'semver/functions/gte.js';
import valid from 'semver/functions/valid.js';
import { ClawError } from '../errors.js';

export const MINIMUM_CLAW_VERSION = '0.2.83';

const UPGRADE_REMEDY =
  'Stop any running claw, then run `npm install -g @veewo/claw@latest`, or build it from https://github.com/chanyuenpang/claw-kit.';

/** Throws unless `output`, the stdout of `claw --version`, is `MINIMUM_CLAW_VERSION` or later. */
export function assertSupportedVersion(output: string): void {
  const version = valid(output.trim());
  if (version && gte(version, MINIMUM_CLAW_VERSION)) return;
  const cause = version
    ? `The installed claw is ${version}, whose daemon lets a read-only session write.`
    : `\`claw --version\` printed ${JSON.stringify(output.slice(0, 80))}, which is not a version.`;
  throw new ClawError(
    'CLAW_VERSION_UNSUPPORTED',
    `hnx-tap requires claw ${MINIMUM_CLAW_VERSION} or later. ${cause} ${UPGRADE_REMEDY}`,
  );
}
