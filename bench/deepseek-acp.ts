import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { ensureCached } from '../fixtures/dsh/install.js';

const NAME = 'deepseek-acp';
const VERSION = '0.9.0';

/** Returns the entry script. Its dependencies fail to install, so it runs on the dsh 0.1.5 in the tarball `runtime`. */
export async function installDeepseekAcp(runtime: string): Promise<string> {
  const packagePath = join('node_modules', NAME);
  const directory = await ensureCached(`${NAME}-${VERSION}`, async (cwd) => {
    mkdirSync(join(cwd, packagePath), { recursive: true });
    await execa({ cwd })`tar -xzf ${runtime}`;
    const { stdout: tarball } = await execa({ cwd })`npm pack --silent ${NAME}@${VERSION}`;
    await execa({ cwd })`tar -xzf ${tarball} -C ${packagePath} --strip-components=1`;
  });
  return join(directory, packagePath, 'lib/bin.js');
}
