import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { cacheDirectory } from '../../fixtures/dsh/install.js';

/** The program and leading arguments that run the built `hnx-tap`. */
export const cliCommand = [process.execPath, fileURLToPath(new URL('../../dist/cli.js', import.meta.url))];

/** One compile cache for all tests: an empty one makes each boot of dsh a third slower. */
export const COMPILE_CACHE_ENV = { NODE_COMPILE_CACHE: join(cacheDirectory, 'compile-cache') };

const runDaemonCommand = (action, options) =>
  execa(cliCommand[0], [cliCommand[1], 'daemon', action], { ...options, extendEnv: false });

export const startDaemon = ({ project, env }) => runDaemonCommand('start', { cwd: project, env });

export const stopDaemon = (env) => runDaemonCommand('stop', { env });
