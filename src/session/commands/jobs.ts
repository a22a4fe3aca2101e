import type { DshSession } from '../../dsh/session/dsh-session.js';
import { toCodeBlock } from '../../mapper/acp-tool-calls.js';
import type { BackgroundJob } from '../../mapper/job-tracker.js';
import { createInvalidParamsError } from '../../transport/json-rpc.js';
import type { BuiltinCommand } from './command.js';

const JOB_NAME_LENGTH = 6;
const MAX_OUTPUT_LINES = 5;
const MAX_OUTPUT_CHARS = 1000;

/** The random suffix of dsh's job id. A list index could refer to another job by the time the user types it. */
const getJobName = ({ jobId }: BackgroundJob): string => jobId.slice(-JOB_NAME_LENGTH);

const formatNames = (jobs: BackgroundJob[]): string => jobs.map(getJobName).join(', ');

function formatJob(job: BackgroundJob): string {
  const { title, output = '' } = job.call;
  const outputTail = output
    .trimEnd()
    .slice(-MAX_OUTPUT_CHARS)
    .split('\n')
    .slice(-MAX_OUTPUT_LINES)
    .join('\n');
  return `Job ${getJobName(job)}\n${toCodeBlock(`$ ${title.slice(0, MAX_OUTPUT_CHARS)}\n${outputTail}`)}`;
}

export async function endJob(dshSession: DshSession | undefined, callId: string): Promise<void> {
  const job = dshSession
    ?.listBackgroundJobs()
    .find(({ sessionId, call }) => sessionId === dshSession.id && call.id === callId);
  if (!dshSession || !job)
    throw createInvalidParamsError(`${JSON.stringify(callId)} has no running background job.`);
  await dshSession.tap.request('endJob', dshSession.id, job.jobId);
}

export const jobsCommand: BuiltinCommand = {
  name: 'jobs',
  description: 'List the background jobs, or end them',
  input: { hint: '[end <job> | end all]' },
  isAvailable: ({ config, tap }) => config.hasJobs && tap.isConnected,
  async run({ context, argument }) {
    const dshSession = await context.ensureDshSession();
    const jobs = dshSession.listBackgroundJobs();
    const [, name] = /^end\s+(\S+)$/.exec(argument) ?? [];
    if (argument && !name)
      throw createInvalidParamsError('use `/jobs`, `/jobs end <job>` or `/jobs end all`.');
    if (jobs.length === 0) return 'No job runs in the background.';
    if (!name)
      return `${jobs.map(formatJob).join('\n\n')}\n\nEnd one with \`/jobs end <job>\`, or all with \`/jobs end all\`.`;
    const selectedJobs = jobs.filter((job) => [getJobName(job), job.jobId, 'all'].includes(name));
    if (selectedJobs.length === 0)
      throw createInvalidParamsError(
        `unknown background job ${JSON.stringify(name)}. Running jobs: ${formatNames(jobs)}.`,
      );
    await Promise.all(
      selectedJobs.map(({ sessionId, jobId }) => dshSession.tap.request('endJob', sessionId, jobId)),
    );
    const remainingJobs = dshSession
      .listBackgroundJobs()
      .filter(({ jobId }) => selectedJobs.some((job) => job.jobId === jobId));
    return remainingJobs.length > 0
      ? `Termination requested, but still running: ${formatNames(remainingJobs)}.`
      : `Ended ${formatNames(selectedJobs)}.`;
  },
};
