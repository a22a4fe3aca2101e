import type { TapHandlers } from '../../transport/records.js';
import type { Context } from '../dsh.js';
import { requireAgent } from '../lookup.js';
import { createUserMessage } from './messages.js';

const JOB_EXIT_TIMEOUT_MS = 8000;

export function createJobHandlers(ctx: Context): Pick<TapHandlers, 'endJob'> {
  return {
    async endJob(sessionId, jobId) {
      const agent = requireAgent(ctx, sessionId);
      const jobs = ctx.get('jobs');
      if (jobs?.kill(jobId, sessionId, 'ended by the user') !== 'requested') return;
      // dsh starts a turn when a job exits with no waiter. Waiting prevents that, and the next prompt has the note.
      await jobs.wait(jobId, JOB_EXIT_TIMEOUT_MS, sessionId);
      agent.inject(createUserMessage(`The user has ended the background job ${jobId}.`, 'hnx-tap'));
    },
  };
}
