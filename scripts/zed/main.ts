/** `npm run test:zed [scenario…]`: runs common scenarios in Zed, on real dsh and the scripted model. */
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { execa } from 'execa';
import which from 'which';
import { installSelectedDsh } from '../../fixtures/dsh/install.js';
import { createHome } from '../../fixtures/home.js';
import { startModel } from '../../src/self-test/model/server.js';
import { startZed } from './desktop.js';
import { prepareProject, SCENARIOS } from './scenarios.js';

// The scenarios click on coordinates in this version's window.
const ZED_VERSION = '0.226.4';
const PROGRAMS = ['Xvfb', 'openbox', 'xdotool', 'import', 'ip', 'unshare'];
const PACKAGES = 'xvfb xdotool openbox imagemagick iproute2 util-linux mesa-vulkan-drivers fonts-dejavu-core';
const SCREENSHOT_DIRECTORY = resolve('.cache', 'zed-pictures');

const prefix = resolve(process.env.HNX_TEST_ZED ?? join('.cache', 'zed'));
const editor = join(prefix, 'lib', 'zed', 'zed-editor');

/** Installs Zed if it is missing, and then reruns this script in a namespace without network access. */
async function runIsolated(): Promise<number> {
  const missingPrograms = [...PROGRAMS, ...(existsSync(editor) ? [] : ['micromamba'])].filter(
    (name) => !which.sync(name, { nothrow: true }),
  );
  if (missingPrograms.length > 0) {
    console.error(
      `test:zed needs Linux and these programs: ${missingPrograms.join(', ')}.\nOn Debian: apt-get install ${PACKAGES}\nmicromamba installs Zed, unless HNX_TEST_ZED names a conda prefix that has it.`,
    );
    return 1;
  }
  const runWithOutput = execa({ stdio: 'inherit' });
  if (!existsSync(editor))
    await runWithOutput`micromamba create -y -p ${prefix} -c conda-forge zed=${ZED_VERSION}`;
  // Zed contacts its vendor's servers and runs npm. All processes in the pid namespace exit with its init process.
  const namespaces = ['--net', '--pid', '--mount-proc', '--fork', '--kill-child'];
  const asRoot = process.getuid?.() === 0 ? [] : ['--map-root-user'];
  const script = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const env = { HNX_TEST_ZED_ISOLATED: '1' };
  // A private mount prevents the X server's socket from replacing that of a real server.
  const setupCommand =
    'mkdir -p -m 1777 /tmp/.X11-unix && mount -t tmpfs x11 /tmp/.X11-unix && ip link set lo up';
  const innerCommand = ['sh', '-c', `${setupCommand} && "$@"; exit $?`, 'sh', ...script];
  return (
    (await runWithOutput({ env, reject: false })`unshare ${asRoot} ${namespaces} ${innerCommand}`).exitCode ??
    1
  );
}

async function runScenarios(names: string[]): Promise<number> {
  const unknownName = names.find((name) => !(name in SCENARIOS));
  if (unknownName)
    throw new Error(`Unknown scenario "${unknownName}". Choose from: ${Object.keys(SCENARIOS).join(', ')}.`);
  rmSync(SCREENSHOT_DIRECTORY, { recursive: true, force: true });
  mkdirSync(SCREENSHOT_DIRECTORY, { recursive: true });
  const model = await startModel();
  const home = createHome({ dsh, modelUrl: model.url });
  delete home.env.HNX_NO_DAEMON;
  let failureCount = 0;
  try {
    await prepareProject(home);
    await using zed = await startZed(editor, home, SCREENSHOT_DIRECTORY);
    for (const [name, scenario] of Object.entries(SCENARIOS)) {
      if (names.length > 0 && !names.includes(name)) continue;
      try {
        await scenario({ zed, model, home });
        console.log(`ok    ${name}`);
      } catch (error) {
        failureCount++;
        console.log(`FAIL  ${name}: ${(error as Error).message}`);
      }
      await zed.takeScreenshot(name);
    }
  } finally {
    await model.close();
    home.remove();
  }
  console.log(`The screenshots and ACP logs are in ${SCREENSHOT_DIRECTORY}.`);
  return failureCount > 0 ? 1 : 0;
}

const dsh = await installSelectedDsh();
process.exitCode = await (process.env.HNX_TEST_ZED_ISOLATED
  ? runScenarios(process.argv.slice(2))
  : runIsolated());
