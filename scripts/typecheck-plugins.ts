/**
 * The plugins run on dsh's Node 24. This script checks them and their imports against its types, which are installed
 * separately because package.json would always report them as outdated.
 */
import { join } from 'node:path';
import { execa } from 'execa';
import { installLocked } from '../fixtures/dsh/install.js';

const directory = await installLocked('node24-types', new URL('../fixtures/node24/', import.meta.url));
const args = ['-p', 'tsconfig.plugins.json', '--typeRoots', join(directory, 'node_modules/@types')];
const { exitCode } = await execa('tsc', args, { preferLocal: true, stdio: 'inherit', reject: false });
if (exitCode !== 0)
  console.error('The plugins and their imports must use only the APIs of Node 24, which dsh embeds.');
process.exitCode = exitCode ?? 1;
