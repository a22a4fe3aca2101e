/** Each assignment is stored in a file, so that a restart neither loses a result nor repeats an assignment. */
import { type RecordCodec, RecordStore } from '../record-store.js';

export interface AssignmentRequest {
  role: 'researcher' | 'feature-architect';
  brief: string;
  output?: 'auto' | 'reply' | 'report';
}

export type Progress =
  | { status: 'pending' }
  | { status: 'running' | 'unknown'; workerId?: string; error?: string }
  | { status: 'completed'; workerId: string; result: string }
  | { status: 'failed'; workerId?: string; error: string };

/** An architect's report. `isRegistered` is true once the plan's references include `path`. */
export type Report = { path: string; planPath: string; isRegistered: boolean };

export interface Assignment {
  id: string;
  createdAt: number;
  request: Required<AssignmentRequest>;
  report?: Report;
  progress: Progress;
}

/** The format of `claw/delegation/<session hash>/<id>.json`, unchanged since 0.1.1. Do not rename its keys. */
interface StoredAssignment {
  id: string;
  createdAt: number;
  request: { role: 'researcher' | 'feature-architect'; brief: string; output: 'auto' | 'reply' | 'report' };
  report?: { path: string; planPath: string; registered: boolean };
  progress: StoredProgress;
}

interface StoredProgress {
  status: 'pending' | 'running' | 'unknown' | 'completed' | 'failed';
  result?: string;
  error?: string;
  workerId?: string;
}

function encodeProgress(progress: Progress): StoredProgress {
  if (progress.status === 'pending') return { status: 'pending' };
  const outcome = progress.status === 'completed' ? { result: progress.result } : { error: progress.error };
  return { status: progress.status, ...outcome, workerId: progress.workerId };
}

function decodeProgress({ status, result = '', error, workerId }: StoredProgress): Progress {
  if (status === 'pending') return { status };
  if (status === 'completed') return { status, result, workerId: workerId ?? '' };
  return status === 'failed' ? { status, error: error ?? '', workerId } : { status, error, workerId };
}

const ASSIGNMENT_CODEC: RecordCodec<Assignment, StoredAssignment> = {
  encode: ({ id, createdAt, request, report, progress }) => ({
    id,
    createdAt,
    request: { role: request.role, brief: request.brief, output: request.output },
    report: report && { path: report.path, planPath: report.planPath, registered: report.isRegistered },
    progress: encodeProgress(progress),
  }),
  decode({ id, createdAt, request, report, progress }) {
    if (!progress?.status || !request?.role) return undefined;
    return {
      id,
      createdAt,
      request: { role: request.role, brief: request.brief, output: request.output },
      report: report && { path: report.path, planPath: report.planPath, isRegistered: report.registered },
      progress: decodeProgress(progress),
    };
  },
};

export const openAssignmentStore = (parentId: string): RecordStore<Assignment> =>
  new RecordStore('delegation', parentId, ASSIGNMENT_CODEC);
