/**
 * Runs many sessions, each in its own directory, through one daemon, with injected failures. `npm run soak` runs 500
 * sessions, 16 concurrently.
 */

import { mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import pLimit from 'p-limit';
import { expect, it } from 'vitest';
import { tryOrUndefined } from '../../src/os/try.js';
import { cancelPrompt, getRetainedText } from '../support/acp.js';
import { isRc8 } from '../support/dsh-session.js';
import { cliCommand, createGate } from '../support/environment.js';
import { findProcesses, runLeaks } from '../support/leaks.js';
import { describeDsh, dsh, isAtLeast } from '../support/real-dsh.js';
import { startDaemonEnvironment } from './support.js';

const SESSION_COUNT = Number(process.env.HNX_SOAK_SESSIONS ?? 12);
const CONCURRENCY = SESSION_COUNT > 100 ? 16 : 6;

const scenarioArbitrary = fc.record({
  outcome: fc.constantFrom('completed', 'completed', 'completed', 'cancelled', 'client killed'),
  wordCount: fc.integer({ min: 2, max: 200 }),
});

/** Returns 0 if the process has exited. */
const getRssMegabytes = (pid) =>
  tryOrUndefined(() =>
    Math.round(Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024),
  ) ?? 0;
const countDescriptors = (pid) => readdirSync(`/proc/${pid}/fd`).length;
/** Removes the notice that a session receives if dsh exits while it is idle. */
const getReplyText = (client, id) =>
  getRetainedText(client, id).replace(/\n\n\[dsh was terminated by SIGKILL.*\]\n\n/g, '');

describeDsh('a soak of the daemon', () => {
  it.skipIf(isRc8 || process.platform !== 'linux')(
    'delivers each session its own text exactly once, and leaks nothing',
    async () => {
      // V8 enlarges its young generation under load, which the RSS comparison would mistake for a leak.
      const variables = { HNX_DAEMON_GRACE_MS: '0', NODE_OPTIONS: '--max-semi-space-size=4' };
      const testEnv = await startDaemonEnvironment({ dsh, variables });
      const { pid: daemonPid } = await testEnv.getStatus();
      const findAgentPids = () =>
        findProcesses(testEnv)
          .filter(({ command }) => command.includes('--profile acp'))
          .map(({ pid }) => pid);
      const countAllDescriptors = () => [daemonPid, ...findAgentPids()].map(countDescriptors);
      const scenarios = await fc.sample(fc.noBias(scenarioArbitrary), { seed: 14, numRuns: SESSION_COUNT });
      const memorySamples = [];
      let resumedCount = 0;

      /** Resolves with false if dsh exited during the turn. */
      async function runTurn(client, id, sessionIndex, { outcome, wordCount }) {
        const deltas = Array.from({ length: wordCount }, (_, index) => `${sessionIndex}:${index} `);
        const [start, rest] = [deltas.slice(0, wordCount >> 1), deltas.slice(wordCount >> 1)];
        const gate = createGate();
        let hasEnded = false;
        const turn = client
          .prompt(id, testEnv.model.script([...start, gate.wait, ...rest]))
          .catch((error) => error)
          .finally(() => (hasEnded = true));
        await expect.poll(() => hasEnded || getReplyText(client, id) === start.join('')).toBe(true);
        if (sessionIndex === SESSION_COUNT >> 2 && resumedCount === 0)
          process.kill((await testEnv.getSession(id)).pid, 'SIGKILL');
        else if (outcome === 'completed') gate.open();
        else if (outcome === 'cancelled') cancelPrompt(client, id);
        else client.child.kill('SIGKILL');
        const result = await turn;
        if (/dsh was terminated by SIGKILL/.test(result.message)) return false;
        // If dsh exits at the same time, the uncommitted text is retracted.
        if (outcome === 'client killed') expect([start.join(''), '']).toContain(getReplyText(client, id));
        else {
          expect(result.stopReason).toBe(outcome === 'completed' ? 'end_turn' : 'cancelled');
          expect(getReplyText(client, id)).toBe((outcome === 'completed' ? deltas : start).join(''));
        }
        return true;
      }

      async function runSession(scenario, sessionIndex) {
        // Before dsh 0.2, each directory would boot a dsh.
        const hasOwnDirectory = isAtLeast('0.2');
        const cwd = hasOwnDirectory ? join(testEnv.home, `project${sessionIndex}`) : testEnv.project;
        mkdirSync(cwd, { recursive: true });
        const client = testEnv.startAgent(['env', '-C', cwd, ...cliCommand, 'acp']);
        // Either request fails if dsh exits during it, so retry once.
        await client.initialize().catch(() => client.initialize());
        const id = await client.newSession(cwd).catch(() => client.newSession(cwd));
        if (!(await runTurn(client, id, sessionIndex, scenario))) {
          resumedCount++;
          const previousText = getReplyText(client, id);
          if (client.child.killed) return;
          await client.prompt(id, testEnv.model.script([`${sessionIndex}:again`]));
          expect(getReplyText(client, id)).toBe(`${previousText}${sessionIndex}:again`);
        }
        await client.stop();
        if (hasOwnDirectory) rmSync(cwd, { recursive: true });
        testEnv.model.requests.length = 0;
        if (sessionIndex % 50 === 49)
          memorySamples.push([
            sessionIndex + 1,
            getRssMegabytes(daemonPid),
            ...findAgentPids().map(getRssMegabytes),
          ]);
      }

      const waitUntilIdle = () => expect.poll(testEnv.getStatus).toMatchObject({ sessions: [], spares: 1 });
      await runSession({ outcome: 'completed', wordCount: 2 }, -1);
      await waitUntilIdle();
      const [fileCount, descriptorCounts] = [testEnv.listRunFiles().length, countAllDescriptors()];
      await pLimit(CONCURRENCY).map(scenarios, runSession);
      await waitUntilIdle();
      expect(resumedCount).toBeGreaterThan(0);
      await expect
        .poll(() => ({
          processCount: findProcesses(testEnv).length,
          fileCount: testEnv.listRunFiles().length,
        }))
        .toEqual({ processCount: 2, fileCount });
      // Connections to the model close with a delay.
      await expect
        .poll(() => countAllDescriptors().map((count, index) => count <= descriptorCounts[index] + 1))
        .toEqual([true, true]);
      if (memorySamples.length >= 4) {
        console.log(`Sessions, and MB of the daemon and of each dsh:\n${memorySamples.join('\n')}`);
        const getPeak = (samples, selectValues) => Math.max(...samples.flatMap(selectValues));
        const [earlySamples, lateSamples] = [
          memorySamples.slice(0, memorySamples.length >> 1),
          memorySamples.slice(memorySamples.length >> 1),
        ];
        for (const selectValues of [(sample) => sample[1], (sample) => sample.slice(2)])
          expect(getPeak(lateSamples, selectValues)).toBeLessThan(1.3 * getPeak(earlySamples, selectValues));
      }
      await testEnv.runDaemonCommand('stop');
      await expect.poll(() => findProcesses(testEnv)).toEqual([]);
      expect((await runLeaks(testEnv)).exitCode).toBe(0);
      expect(testEnv.listRunFiles()).toEqual([]);
    },
    90_000 + SESSION_COUNT * 2000,
  );
});
