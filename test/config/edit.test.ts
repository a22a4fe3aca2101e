import { chmodSync, readFileSync, statSync } from 'node:fs';
import { expect, it } from 'vitest';
import { setConfigValue, unsetConfigValue } from '../../src/config/edit.js';
import { createConfigHome } from './config-home.js';

it('keeps comments, CRLF and the spelling of numbers, and makes the file private', async () => {
  const content = '# top\r\nmodel: a # why\r\nmcpServers:\r\n  s: {command: c, args: [1.10, 007]}\r\n';
  const { env, configPath } = createConfigHome(content);
  chmodSync(configPath, 0o644);
  await setConfigValue({ path: ['model'], env }, 'b');
  expect(readFileSync(configPath, 'utf8')).toBe(content.replace('model: a', 'model: b'));
  expect(statSync(configPath).mode & 0o777).toBe(0o600);
});

it('removes an unknown key, and keeps its comments', async () => {
  const { env, configPath } = createConfigHome('# top\nmodle: a\neffort: low\n');
  expect(await unsetConfigValue({ path: ['modle'], env })).toEqual([]);
  expect(readFileSync(configPath, 'utf8')).toBe('# top\neffort: low\n');
});

it('edits the existing entry of a project, and removes it once it is empty', async () => {
  const { env, project, configPath } = createConfigHome(
    'model: a\nprojects:\n  ~/project:\n    mode: plan\n',
  );
  await setConfigValue({ path: ['mode'], project, env }, 'read-only');
  expect(readFileSync(configPath, 'utf8')).toContain('~/project:\n    mode: read-only\n');
  await unsetConfigValue({ path: ['mode'], project, env });
  expect(readFileSync(configPath, 'utf8')).toBe('model: a\n');
});

it.each([
  ['model: a\n', 'plna', 'Did you mean "plan"?'],
  ['model: [a\n', 'plan', 'invalid YAML'],
])('leaves %j unchanged if mode %s cannot be set', async (content, value, message) => {
  const { env, configPath } = createConfigHome(content);
  await expect(setConfigValue({ path: ['mode'], env }, value)).rejects.toThrow(message);
  expect(readFileSync(configPath, 'utf8')).toBe(content);
});
