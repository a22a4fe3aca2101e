import type { ToolActivity } from '../../snapshots/history/attribution.js';
import type { ToolsReport } from '../../transport/records.js';

/** Collects the tool activity of one window, which is the interval between two snapshots. */
export class ActivityLog {
  readonly #activity: ToolActivity = { edits: [], writeIntervals: [] };
  #canWrite: boolean;
  #report: ToolsReport = { running: false };

  /** `startedAt` is the time of the window's first snapshot. `canWrite` is the flag that other sessions read. */
  constructor(
    private readonly startedAt: number,
    canWrite: boolean,
  ) {
    this.#canWrite = canWrite;
  }

  get canWrite(): boolean {
    return this.#canWrite;
  }

  markWritable(): void {
    this.#canWrite = true;
  }

  /** The plugin's latest report. */
  get report(): ToolsReport {
    return this.#report;
  }

  /** `receivedAt` is when the report arrived. A call that it announces starts only once the report is answered. */
  addReport(report: ToolsReport, receivedAt: number): void {
    const { edits, writeIntervals } = this.#activity;
    const latest = writeIntervals.at(-1);
    const isIntervalOpen = latest !== undefined && latest.endedAt === undefined;
    this.#report = report;
    edits.push(...(report.edits ?? []));
    if (report.canWriteAnywhere && !isIntervalOpen) writeIntervals.push({ startedAt: Date.now() });
    else if (!report.canWriteAnywhere && isIntervalOpen) latest.endedAt = receivedAt;
  }

  /** Records a background job that ran until `time`. dsh does not report its start, so it covers the whole window. */
  addJobTime(time: number): void {
    const { writeIntervals } = this.#activity;
    const isIntervalOpen = writeIntervals.length > 0 && writeIntervals.at(-1)?.endedAt === undefined;
    writeIntervals.splice(0, Infinity, {
      startedAt: this.startedAt,
      ...(!isIntervalOpen && { endedAt: time }),
    });
  }

  /** The activity so far. An edit that is still running has no known result. */
  toActivity(hasRunningJobs: boolean): ToolActivity {
    const { edits, writeIntervals } = this.#activity;
    return {
      edits: [...edits, ...(this.#report.editedPaths ?? []).map((path) => ({ path }))],
      writeIntervals: hasRunningJobs ? [{ startedAt: this.startedAt }] : writeIntervals,
    };
  }
}
