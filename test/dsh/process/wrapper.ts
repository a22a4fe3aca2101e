import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Returns the variables that make the shell script `script` run before dsh. */
export function createWrapperEnv(
  { home, env }: { home: string; env: Record<string, string> },
  script: string,
) {
  const wrapperPath = join(home, 'wrapper');
  writeFileSync(wrapperPath, `#!/bin/sh\n${script}\nexec "$@"\n`, { mode: 0o755 });
  return { HN_ACP_COMMAND_DEEPSEEK: `${wrapperPath} ${env.HN_ACP_COMMAND_DEEPSEEK}` };
}
