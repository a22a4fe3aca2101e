/** Runs Zed on a headless X server, and controls it with xdotool. */
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import type { Home } from '../../fixtures/home.js';
import { AcpLog, type Json, waitUntil } from './acp-log.js';

const CPU_SAMPLE_INTERVAL_MS = 400;
// A spinner keeps Zed busy.
const IDLE_TIMEOUT_MS = 6000;
const MESSAGE_BOX = [900, 680] as const;

const SETTINGS = {
  agent_servers: { dsh: { type: 'custom', command: 'hnx-tap', args: ['acp'] } },
  agent: { default_width: 720 },
  auto_install_extensions: { html: false },
  auto_update: false,
  title_bar: { show_onboarding_banner: false, show_sign_in: false },
  cursor_blink: false,
  enable_language_server: false,
  features: { edit_prediction_provider: 'none' },
  project_panel: { starts_open: false },
  session: { trust_all_worktrees: true },
  telemetry: { diagnostics: false, metrics: false },
  terminal: { font_size: 13 },
};

const BINDINGS = {
  f6: ['agent::NewExternalAgentThread', { agent: { custom: { name: 'dsh' } } }],
  f7: 'workspace::NewCenterTerminal',
  f9: 'agent::OpenHistory',
};

function writeExecutable(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode: 0o755 });
}

/**
 * Configures Zed, and puts an `hnx-tap` wrapper on PATH that logs ACP messages in `logDirectory`. Returns the wrapper's
 * path.
 */
function configureHome({ home, env }: Home, logDirectory: string): string {
  const command = join(home, 'bin', 'hnx-tap');
  const cli = `"${process.execPath}" "${resolve('dist', 'cli.js')}" "$@"`;
  const log = `log="${logDirectory}/$(date +%s%N)"; touch "$log.from-zed"`;
  writeExecutable(
    command,
    `#!/bin/sh\n[ "$1" = acp ] || exec ${cli}\n${log}\ntee "$log.from-zed" | ${cli} | tee "$log.to-zed"\n`,
  );
  // Zed takes PATH from a login shell.
  writeExecutable(join(home, '.profile'), `export PATH="${dirname(command)}:${env.PATH}" PS1='$ '\n`);
  writeExecutable(join(home, '.config', 'zed', 'settings.json'), JSON.stringify(SETTINGS));
  writeExecutable(join(home, '.config', 'zed', 'keymap.json'), JSON.stringify([{ bindings: BINDINGS }]));
  return command;
}

/**
 * Waits until the process `pid` uses almost no CPU. Zed renders in software, and has no other observable idle signal.
 */
async function waitForCpuIdle(pid: number | undefined): Promise<void> {
  const readCpuTicks = (): number => {
    const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13);
    return Number(user) + Number(system);
  };
  for (const deadline = Date.now() + IDLE_TIMEOUT_MS; Date.now() < deadline;) {
    const before = readCpuTicks();
    await sleep(CPU_SAMPLE_INTERVAL_MS);
    if (readCpuTicks() - before <= 2) return;
  }
}

export type Zed = Awaited<ReturnType<typeof startZed>>;

export async function startZed(editor: string, home: Home, outputDirectory: string) {
  const command = configureHome(home, outputDirectory);
  // With the Composite extension, the window stays black.
  const server = execa({
    reject: false,
  })`Xvfb -displayfd 1 -screen 0 1280x800x24 -nolisten tcp -extension Composite`;
  const DISPLAY = `:${String(await once(server.stdout, 'data')).trim()}`;
  const env = { ...home.env, DISPLAY, SHELL: '/bin/sh', ZED_ALLOW_ROOT: 'true', ZED_ALLOW_EMULATED_GPU: '1' };
  const run = execa({ env, extendEnv: false, cwd: home.project, stdin: 'ignore' });
  const log = join(outputDirectory, 'zed.log');
  const background = run({ reject: false, stderr: 'ignore' });
  const processes = [
    background`openbox`,
    background({ stdout: { file: log } })`${editor} ${home.project}`,
    server,
  ];
  const waitUntilIdle = (): Promise<void> => waitForCpuIdle(processes[1]?.pid);
  await waitUntil(
    "Zed's first frame, which needs a Vulkan driver such as mesa-vulkan-drivers",
    () => existsSync(log) && readFileSync(log, 'utf8').includes('Rendered first frame'),
  );
  await waitUntilIdle();
  await waitUntilIdle();

  async function runXdotool(...args: (string | number)[]): Promise<void> {
    await run`xdotool ${args}`;
    await waitUntilIdle();
  }

  async function waitForNewLog(method: string, start: () => Promise<unknown>): Promise<AcpLog> {
    const knownCount = AcpLog.listLogs(outputDirectory).length;
    await start();
    const acpLog = await waitUntil(method, () =>
      AcpLog.listLogs(outputDirectory)
        .slice(knownCount)
        .find((candidate) => candidate.getSent(method).length > 0),
    );
    await acpLog.waitForResponse(method);
    await waitUntilIdle();
    return acpLog;
  }

  const zed = {
    runHnxTap: (args: string[], cwd = home.project) => run({ cwd })`${command} ${args}`,
    pressKey: (name: string) => runXdotool('key', name),
    typeText: (text: string) => runXdotool('type', '--delay', 2, '--', text),
    click: (x: number, y: number) => runXdotool('mousemove', x, y, 'sleep', 0.2, 'click', 1),
    waitUntilIdle,
    openNewThread: () => waitForNewLog('session/new', () => zed.pressKey('F6')),

    /** Opens the newest thread from the history. */
    reopenThread: () =>
      waitForNewLog('session/load', async () => {
        await zed.pressKey('F9');
        await zed.waitUntilIdle();
        await zed.click(800, 165);
      }),

    /** Types and sends a prompt. A part that starts with `@` mentions a file. `response` settles when the turn ends. */
    async sendPrompt(acpLog: AcpLog, ...parts: string[]): Promise<{ response: Promise<Json> }> {
      const index = acpLog.getSent('session/prompt').length;
      await waitUntilIdle();
      await zed.click(...MESSAGE_BOX);
      for (const part of parts) {
        await zed.typeText(part);
        if (!part.startsWith('@')) continue;
        await zed.waitUntilIdle();
        await zed.pressKey('Return');
      }
      await run`xdotool key Return`;
      await waitUntil('the prompt', () => acpLog.getSent('session/prompt')[index]);
      const response = acpLog.waitForResponse('session/prompt', index);
      // A scenario that fails earlier never awaits `response`.
      response.catch(() => {});
      return { response };
    },

    runPrompt: async (acpLog: AcpLog, ...parts: string[]): Promise<Json> =>
      (await zed.sendPrompt(acpLog, ...parts)).response,

    async takeScreenshot(name: string): Promise<void> {
      await zed.waitUntilIdle();
      await run`import -window root ${join(outputDirectory, `${name}.png`)}`;
    },

    async [Symbol.asyncDispose](): Promise<void> {
      for (const child of processes) child.kill();
      await Promise.all([...processes, zed.runHnxTap(['daemon', 'stop'])]);
    },
  };
  return zed;
}
