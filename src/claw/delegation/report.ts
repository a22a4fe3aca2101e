import { lstatSync, realpathSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Connection } from '../client/connection.js';
import { ClawError, getErrorCode, logWarning } from '../errors.js';
import type { Report } from './assignment-store.js';

/** Allocates the path of an architect's report, under the directory of `planPath`. Creates no file. */
export function createReport(planPath: string, id: string, brief: string): Report {
  const directory = join(realpathSync(dirname(planPath)), 'feature-architecture');
  const timestamp = new Date().toISOString().replace(/T(\d\d):(\d\d).*/, '-$1$2');
  const words = brief.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ['report'];
  const slug = [...words.join('-')].slice(0, 32).join('').replace(/-$/, '');
  return { path: join(directory, `${timestamp}-${slug}-${id}.md`), planPath, isRegistered: false };
}

/** Throws unless `documentPath` is the regular file at `report.path`, or both arguments are absent. */
export function validateDocumentPath(workdir: string, report?: Report, documentPath?: string): void {
  const throwInvalidDocument = (message: string): never => {
    throw new ClawError('DELEGATE_INVALID_DOCUMENT', message);
  };
  if (!report) {
    if (documentPath) throwInvalidDocument('document_path applies only to a completed report. Omit it.');
    return;
  }
  const { path } = report;
  if (!documentPath || resolve(workdir, documentPath) !== path)
    throwInvalidDocument(`document_path must be ${path}.`);
  if (!lstatSync(path, { throwIfNoEntry: false })?.isFile() || realpathSync(path) !== path) {
    throwInvalidDocument(
      `Write the report to ${path} first, as a regular file with no symbolic link in its path.`,
    );
  }
}

/** Adds `report` to its plan's references, if that plan is still current. Returns true on success. */
export async function registerReport(
  connection: Connection,
  report: Report,
  signal: AbortSignal,
): Promise<boolean> {
  try {
    const { output } = await connection.request('plan.show', {}, signal);
    if (output.planPath !== report.planPath) return false;
    // An earlier request may have been applied although its reply was lost.
    if (output.plan?.references?.some(({ path }) => path === report.path)) return true;
    const references = [{ path: report.path, why: 'Feature architecture report' }];
    const edit = {
      operations: [{ type: 'plan.update', updates: { references } }],
      expectedPlanPath: report.planPath,
    };
    const edited = await connection.request('plan.edit', edit, signal);
    return edited.output.operationChain?.status !== 'partial';
  } catch (error) {
    // The assignment's result is still returned. The next `delegate.result` retries the registration.
    if (getErrorCode(error) !== 'CURRENT_PLAN_REQUIRED') logWarning('cannot add a report to the plan', error);
    return false;
  }
}
