import { describe, expect, it } from 'vitest';
import { assertSupportedVersion } from '../../../src/claw/client/version.js';

describe('the version check', () => {
  it.each(['0.2.83\n', '0.2.100', '0.3.0-beta.1', '0.10.0', '1.0.0'])('accepts %j', (output) => {
    expect(() => assertSupportedVersion(output)).not.toThrow();
  });

  it.each(['0.2.82', '0.2.9', '0.2.83-beta.1', '0.1.99', '', 'Usage: claw'])('rejects %j', (output) => {
    expect(() => assertSupportedVersion(output)).toThrow(/requires claw 0\.2\.83.*npm install -g/);
  });
});
