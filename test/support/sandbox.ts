import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

/** Copies the build and returns the URL of its transport. The sandbox has a private /tmp, which can hide the clone. */
export function copyTransportForSandbox({ home }) {
  const install = join(home, 'install');
  for (const name of ['dist', 'package.json'])
    cpSync(new URL(`../../${name}`, import.meta.url), join(install, name), { recursive: true });
  return pathToFileURL(join(install, 'dist/transport.js')).href;
}
