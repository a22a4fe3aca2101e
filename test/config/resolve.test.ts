import { renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, vi } from 'vitest';
import { findLayer, loadConfig, resolveLaunchOptions } from '../../src/config/resolve.js';
import { createConfigHome } from './config-home.js';

const getValue = (config, key) => findLayer(config, key)?.values[key];

it('prefers a variable, then the innermost project, then the top level', async () => {
  const { env, home, project } = createConfigHome(
    'model: file\neffort: off\nprojects:\n  ~/project/sub: {model: inner}\n  ~/project: {model: outer}\n',
  );
  const getModel = async (cwd, variables?) =>
    getValue(await loadConfig(cwd, { ...env, ...variables }, vi.fn()), 'model');
  expect(await getModel(join(home, 'project2'))).toBe('file');
  expect(await getModel(join(project, 'other'))).toBe('outer');
  expect(await getModel(join(project, 'sub'))).toBe('inner');
  expect(await getModel(project, { HNX_MODEL: 'variable' })).toBe('variable');
  expect(getValue(await loadConfig(project, env, vi.fn()), 'effort')).toBe('off');
});

it('prefers the flags and HN_ACP_COMMAND_DEEPSEEK to dsh and claw of the file', async () => {
  const { env, home } = createConfigHome('dsh: ~/bin/dsh\nclaw: true\n');
  expect(await resolveLaunchOptions({ env })).toMatchObject({ dsh: join(home, 'bin/dsh'), claw: true });
  expect(await resolveLaunchOptions({ env, dsh: 'flag', claw: false })).toMatchObject({
    dsh: 'flag',
    claw: false,
  });
  expect(await resolveLaunchOptions({ env: { ...env, HN_ACP_COMMAND_DEEPSEEK: 'x' } })).toMatchObject({
    dsh: undefined,
  });
});

it.each([
  ['\nmodle: x', ':2: modle is an unknown key. Did you mean "model"?'],
  ['mcp_servers: {}', 'Did you mean "mcpServers"?'],
  ['mode: readonly', ':1: mode has the unknown value "readonly". Did you mean "read-only"?'],
  ['claw: maybe', ':1: claw must be true or false'],
  ['model:', ':1: model must be a non-empty string'],
  ['dsh: ./dsh', ':1: dsh must be an absolute path'],
  ['mcpServers:\n  a:\n    comand: b', ':3: mcpServers.a.comand is an unknown key. Did you mean "command"?'],
  ['projects:\n  /other:\n    efort: low', ':3: projects."/other".efort is an unknown key'],
  ['projects:\n  shop: {}', ':2: projects.shop must be an absolute path'],
  ['model: a\nmodel: b', ':2: invalid YAML'],
  ['- model', ':1: the file must be a mapping'],
  ['version: 2', ':1: version must be 1'],
])('reports the key and line in %j', async (content, message) => {
  const { env, project } = createConfigHome(content);
  await expect(loadConfig(project, env, vi.fn())).rejects.toThrow(message);
});

it('skips the file for a workspace that contains it', async () => {
  const { env, home } = createConfigHome('mode: danger-full-access');
  const warn = vi.fn();
  expect(getValue(await loadConfig(home, env, warn), 'mode')).toBeUndefined();
  expect(warn).toHaveBeenCalledWith(expect.stringContaining('is not loaded'));
});

it('ignores the file in the temporary directory', async () => {
  const { env, home } = createConfigHome('dsh: /bin/other');
  expect((await resolveLaunchOptions({ env: { ...env, TMPDIR: home, TEMP: home } })).dsh).toBeUndefined();
});

it('rejects a symbolic link', async () => {
  const { env, home, project, configPath } = createConfigHome('model: x');
  renameSync(configPath, join(home, 'dotfile'));
  symlinkSync(join(home, 'dotfile'), configPath);
  await expect(loadConfig(project, env, vi.fn())).rejects.toThrow('symbolic link');
});
