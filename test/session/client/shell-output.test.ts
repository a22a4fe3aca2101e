import { expect, it } from 'vitest';
import { createShellOutputBlock, MAX_SHELL_OUTPUT_CHARS } from '../../../src/session/client/shell-output.js';

it('keeps the start and the end of long output, and names the signal', () => {
  const output = `first${'x'.repeat(MAX_SHELL_OUTPUT_CHARS)}last`;
  const { resource } = createShellOutputBlock({ command: 'make', output, exitCode: null, signal: 'SIGINT' });
  expect(resource?.text).toMatch(/SIGINT\):\n\$ make\nfirstx+\n\[9 characters omitted\]\nx+last$/);
});
