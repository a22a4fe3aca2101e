import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { openChannel } from '../../src/index.js';
import { tryOrUndefined } from '../../src/os/try.js';
import { createBashStep } from '../support/acp.js';
import { describeDsh, dsh, isAtLeast } from '../support/real-dsh.js';
import { startDaemonEnvironment } from './support.js';

/** Creates a project with its own instructions and skill, and opens a session through a client that starts there. */
async function openProject(testEnv, name: string, files: Record<string, string> = {}) {
  const cwd = join(testEnv.home, name);
  const skillPath = `.dsh/skills/skill-of-${name}`;
  mkdirSync(join(cwd, skillPath), { recursive: true });
  const allFiles = {
    'AGENTS.md': `Instructions of ${name}.`,
    [`${skillPath}/SKILL.md`]: `---\nname: skill-of-${name}\ndescription: A skill.\n---\nSteps.\n`,
    ...files,
  };
  for (const [path, text] of Object.entries(allFiles)) writeFileSync(join(cwd, path), text);
  const channel = await openChannel({ cwd, env: { ...testEnv.env, PWD: cwd }, daemon: true });
  onTestFinished(() => channel.close());
  const session = await channel.newSession();
  const runSteps = (...steps) =>
    session.prompt(testEnv.model.script(...steps.map((step) => [step]), ['Done.'])).result;
  const readFile = (path: string) => readFileSync(join(cwd, path), 'utf8');
  return { name, cwd, session, runSteps, readFile, pid: (await testEnv.getSession(session.id)).pid };
}

/** The working directory of `pid`, and the targets of its file descriptors. */
const listOpenPaths = (pid: number): string[] =>
  ['cwd', ...readdirSync(`/proc/${pid}/fd`).map((fd) => `fd/${fd}`)].flatMap(
    (link) => tryOrUndefined(() => readlinkSync(`/proc/${pid}/${link}`)) ?? [],
  );

const isUnsupported = !isAtLeast('0.2') || process.platform !== 'linux';

describeDsh('sessions in different directories', () => {
  it.skipIf(isUnsupported)(
    'share a dsh, and keep their own instructions, skills, paths and sandbox root',
    async () => {
      const testEnv = await startDaemonEnvironment({ dsh, shared: true });
      const [alpha, beta] = [await openProject(testEnv, 'alpha'), await openProject(testEnv, 'beta')];
      expect(beta.pid).toBe(alpha.pid);
      for (const [project, other] of [
        [alpha, beta],
        [beta, alpha],
      ]) {
        await project.runSteps(
          { tool: 'write', args: { file_path: 'written', content: project.name } },
          { tool: 'write', args: { file_path: join(other.cwd, 'escaped'), content: '' } },
          createBashStep(`pwd > directory; env > variables; touch ../${other.name}/escaped`),
        );
        const request = JSON.stringify(testEnv.model.requests.at(-1));
        expect(request).toContain(`Instructions of ${project.name}`);
        expect(request).toContain(`skill-of-${project.name}`);
        expect(request).not.toContain(`Instructions of ${other.name}`);
        expect(request).not.toContain(`skill-of-${other.name}`);
        expect(request).not.toContain('tap/empty');
        expect(project.readFile('written')).toBe(project.name);
        expect(project.readFile('directory')).toBe(`${project.cwd}\n`);
        expect(project.readFile('variables')).not.toContain(other.cwd);
        expect(existsSync(join(other.cwd, 'escaped'))).toBe(false);
      }
      await Promise.all([alpha.session.close(), beta.session.close()]);
      await expect
        .poll(() =>
          listOpenPaths(alpha.pid).filter((path) => path.startsWith(alpha.cwd) || path.startsWith(beta.cwd)),
        )
        .toEqual([]);
    },
  );

  it.skipIf(isUnsupported)('get only their own .env, from a dsh that leaves the directory', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, shared: true });
    const withDotenv = await openProject(testEnv, 'alpha', { '.env': 'COLOR=green\n' });
    const withoutDotenv = await openProject(testEnv, 'beta');
    await expect.poll(() => listOpenPaths(withDotenv.pid)).not.toContain(withDotenv.cwd);
    for (const project of [withDotenv, withoutDotenv])
      await project.runSteps(createBashStep('echo "$COLOR" > color'));
    expect(withDotenv.readFile('color')).toBe('green\n');
    expect(withoutDotenv.readFile('color')).toBe('\n');
  });

  it.skipIf(isUnsupported)(
    "resume in a dsh that runs a new MCP server of dsh's settings in their directory",
    async () => {
      const testEnv = await startDaemonEnvironment({ dsh, variables: { HNX_DAEMON_IDLE_MS: '50' } });
      const { client, id } = await testEnv.openSession();
      await client.prompt(id, testEnv.model.script(['One.']));
      await expect.poll(async () => (await testEnv.getSession(id)).pid).toBeUndefined();
      const server = new URL('../support/plugins/mcp-server.mjs', import.meta.url).pathname;
      const args = ['-c', 'pwd > server-directory; exec "$0" "$1"', process.execPath, server];
      const config = { serverName: 'local', transport: 'stdio', command: '/bin/sh', args };
      writeFileSync(
        join(testEnv.dshHome, 'profiles', 'acp', 'cordis.patch.yml'),
        JSON.stringify([{ insert: [{ id: 'local', name: '@deepseek-ai/dsh-mcp-client', config }] }]),
      );
      await client.prompt(id, testEnv.model.script(['Two.']));
      await expect
        .poll(() => tryOrUndefined(() => readFileSync(join(testEnv.project, 'server-directory'), 'utf8')))
        .toBe(`${testEnv.project}\n`);
    },
  );
});
