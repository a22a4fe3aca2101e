import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, vi } from 'vitest';
import { resolveMcpServers } from '../../src/config/open-session.js';
import { readProjectMcpFile } from '../../src/config/project-file.js';
import { loadConfig } from '../../src/config/resolve.js';
import { createConfigHome } from './config-home.js';

function writeProjectFile(directory, command, names = ['a']) {
  const mcpServers = Object.fromEntries(names.map((name) => [name, { command }]));
  writeFileSync(join(directory, '.mcp.json'), JSON.stringify({ mcpServers }));
}

async function resolveCommands(workspace, context) {
  const config = await loadConfig(workspace.cwd, context.env, vi.fn());
  const { mcpServers = [] } = await resolveMcpServers(workspace, config, { warn: vi.fn(), ...context });
  return Object.fromEntries(mcpServers.map(({ name, command }) => [name, command]));
}

it('merges servers by name, in the order of precedence', async () => {
  const { env, project } = createConfigHome(`
mcpServers: {a: &file {command: file}, b: *file, c: *file, d: *file, e: *file}
projects:
  ~/project:
    mcpServers: {a: {command: project}, b: {command: project}, e: {disabled: true}}`);
  writeProjectFile(project, 'json', ['a', 'b', 'c', 'e']);
  readProjectMcpFile(project, env).storeDecision('approved');
  const workspace = { cwd: project, mcpServers: [{ name: 'a', command: 'flag' }] };
  expect(await resolveCommands(workspace, { env })).toEqual({
    a: 'flag',
    b: 'project',
    c: 'json',
    d: 'file',
  });
});

it('uses the content that was shown, and skips content that has changed since', async () => {
  const { env, project } = createConfigHome('');
  writeProjectFile(project, 'shown');
  async function requestApproval(file) {
    writeProjectFile(project, 'replaced');
    file.storeDecision('approved');
    return true;
  }
  expect(await resolveCommands({ cwd: project }, { env, requestApproval })).toEqual({ a: 'shown' });
  const warn = vi.fn();
  expect(await resolveCommands({ cwd: project }, { env, warn })).toEqual({});
  expect(warn).toHaveBeenCalledWith(expect.stringMatching(/has changed.*hnx-tap mcp approve/));
});

it('keeps a decision for one project only, and does not ask again after a rejection', async () => {
  const { env, home, project } = createConfigHome('');
  const otherProject = join(home, 'other');
  mkdirSync(otherProject);
  for (const directory of [project, otherProject]) writeProjectFile(directory, 'x');
  readProjectMcpFile(project, env).storeDecision('rejected');
  const requestApproval = vi.fn();
  expect(await resolveCommands({ cwd: project }, { env, requestApproval })).toEqual({});
  expect(requestApproval).not.toHaveBeenCalled();
  expect(readProjectMcpFile(otherProject, env).status).toBe('new');
});

it.each([
  ['invalid JSON', ({ project }) => writeFileSync(join(project, '.mcp.json'), '{'), 'project'],
  ['limit of 64 KiB', ({ project }) => writeProjectFile(project, 'x'.repeat(70_000)), 'project'],
  ['not a regular file', ({ project }) => mkdirSync(join(project, '.mcp.json')), 'project'],
  ['could be forged', ({ home }) => writeProjectFile(home, 'x'), 'home'],
])('skips .mcp.json with the warning "%s"', async (message, createFile, directoryKey) => {
  const testHome = createConfigHome('');
  createFile(testHome);
  const context = { env: testHome.env, warn: vi.fn(), requestApproval: async () => true };
  expect(await resolveCommands({ cwd: testHome[directoryKey] }, context)).toEqual({});
  expect(context.warn).toHaveBeenCalledWith(expect.stringContaining(message));
});
