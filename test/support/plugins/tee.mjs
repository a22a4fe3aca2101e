// Runs a command, and copies its stdin to a file.
import { spawn } from 'node:child_process';
import { appendFileSync } from 'node:fs';

const [file, program, ...args] = process.argv.slice(2);
const child = spawn(program, args, { stdio: ['pipe', 'inherit', 'inherit'] });
process.stdin.on('data', (chunk) => appendFileSync(file, chunk)).pipe(child.stdin);
child.on('exit', (code) => process.exit(code));
