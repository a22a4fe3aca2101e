import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { createHome } from '../../fixtures/home.js';
import { findDirectoryDependency } from '../../src/dsh/directory-dependency.js';

const HOME_PATCH = '.dsh/cordis.patch.yml';
const PROFILE_PATCH = '.dsh/profiles/acp/cordis.patch.yml';
const MCP_ROW = "- insert:\n  - name: '@deepseek-ai/dsh-mcp-client'\n    config: ";
const WHEEL_LAUNCHER = '#!/usr/bin/python3\nimport sys\nfrom deepseek_harness_runtime import main\n';
const createWheelFiles = (version: string) => ({
  'first/dsh': WHEEL_LAUNCHER,
  [`lib/python3.15/site-packages/deepseek_harness_runtime_bin-${version}.dist-info/METADATA`]: '',
});

/** Checks a launch of dsh's npm package. `files` are relative to the home, whose `first` directory starts PATH. */
function findDependency({ files = {}, env = {}, pathSuffix = '', ...launch }) {
  const { home, project, dshHome, remove } = createHome();
  onTestFinished(remove);
  const allFiles = {
    'package/package.json': '{"name":"@deepseek-ai/dsh","version":"0.2.1-rc.2"}',
    'package/lib/bin.js': '#!/usr/bin/env node\n',
    ...files,
  };
  for (const [path, text] of Object.entries(allFiles)) {
    mkdirSync(dirname(join(home, path)), { recursive: true });
    writeFileSync(join(home, path), text, { mode: 0o755 });
  }
  mkdirSync(join(home, 'bin'));
  symlinkSync(join(home, 'package/lib/bin.js'), join(home, 'bin/dsh'));
  symlinkSync(process.execPath, join(home, 'bin/node'));
  const PATH = `${home}/first:${home}/bin${pathSuffix}`;
  return findDirectoryDependency({
    cwd: project,
    env: { HOME: home, DSH_HOME: dshHome, PATH, ...env },
    ...launch,
  });
}

it.each([
  ['the npm package', {}],
  ['the wheel', { files: createWheelFiles('0.2.1rc2') }],
  ['a URL', { env: { DSH_TELEMETRY_OTLP_URL: 'http://127.0.0.1:9/otlp' } }],
  ['a key with a slash', { env: { AWS_SECRET_ACCESS_KEY: 'a/b' } }],
  ['an unexpanded ~ in PATH', { pathSuffix: ':~/.dotnet/tools' }],
  ['a memory limit', { env: { NODE_OPTIONS: '--max-old-space-size=4096' } }],
  ['a model setting', { files: { [HOME_PATCH]: '# insert\n- id: acp\n  config: { model: a/b }' } }],
  ['an absolute path', { files: { [HOME_PATCH]: '- id: spill\n  config: { root: /spill }' } }],
  ['a remote MCP server', { files: { [HOME_PATCH]: `${MCP_ROW}{ transport: streamable-http }` } }],
])('finds no dependency with %s', (_name, options) => {
  expect(findDependency(options)).toBeUndefined();
});

it.each([
  ['dotenv', 'a .env', { files: { 'project/.env': '' } }],
  ['command', 'a wrapper', { files: { 'first/dsh': '#!/bin/sh\nexec npx dsh "$@"' } }],
  ['command', 'a shim for Node', { files: { 'first/node': '#!/bin/sh\n' } }],
  ['command', 'a relative program', { dsh: '../bin/dsh' }],
  ['command', 'more arguments', { args: ['--patch', 'patch.yml'] }],
  ['command', 'dsh 0.1.5', { files: createWheelFiles('0.1.5') }],
  ['environment', 'an empty PATH entry', { pathSuffix: ':' }],
  ['environment', 'a relative PATH entry', { pathSuffix: ':node_modules/.bin' }],
  ['environment', 'a directory that does not exist yet', { env: { XDG_CACHE_HOME: 'cache' } }],
  [
    'environment',
    "a relative path in the project's .env",
    { files: { 'project/.env': 'GOOGLE_APPLICATION_CREDENTIALS=./key.json' } },
  ],
  [
    'environment',
    "a relative path in dsh's .env",
    { files: { '.dsh/.env': 'AWS_SHARED_CREDENTIALS_FILE=keys' } },
  ],
  ['environment', 'a preloaded module', { env: { NODE_OPTIONS: '--require dotenv/config' } }],
  [
    'settings',
    'a local MCP server and a .env',
    { files: { [PROFILE_PATCH]: `${MCP_ROW}{ transport: stdio }`, 'project/.env': '' } },
  ],
  ['settings', 'a relative path', { files: { [HOME_PATCH]: '- id: spill\n  config: { root: spill }' } }],
  ['settings', 'an expression', { files: { [HOME_PATCH]: '- id: a\n  config: { b: !!js process.cwd() }' } }],
  ['settings', 'invalid YAML', { files: { [HOME_PATCH]: '[' } }],
  [
    'settings',
    'another bundle',
    { files: { '.dsh/profiles/acp/package.json': '{"dsh":{"profile":{"bundles":["other"]}}}' } },
  ],
  ['unreadable', 'a missing directory', { cwd: '/nonexistent/project' }],
])('reports %s for %s', (expectedDependency, _name, options) => {
  expect(findDependency(options)).toBe(expectedDependency);
});
