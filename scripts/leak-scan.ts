import { runLeaksCommand } from '../src/cli/commands/leaks.js';
import { takeProcessSnapshot } from '../src/os/terminate-tree.js';
import { findOrphanedAgents } from './leak-scan-table.js';

console.log('Run directory:');
const exitCode = await runLeaksCommand({});

console.log('\nProcess table:');
const agents = findOrphanedAgents(await takeProcessSnapshot());
for (const { pid, command } of agents) console.log(`orphan ${pid}: ${command}`);
if (agents.length === 0) console.log('No `dsh --profile acp` is orphaned.');

process.exitCode = agents.length > 0 ? 1 : exitCode;
