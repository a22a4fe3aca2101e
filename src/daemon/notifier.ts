import { escapeInvisible } from '../mapper/escape.js';
import { waitWithTimeout } from '../os/async.js';
import { type OwnedProcess, spawnOwnedProcess } from '../os/owned-process.js';
import { hnxHome, openRunDir } from '../os/run-dir.js';
import type { UserRequest } from '../session/api.js';
import type { LiveSession } from '../session/live-session.js';
import { toExcerpt } from '../session/state/activity-tracker.js';
import type { TaskOutcome } from '../session/state/status-tracker.js';
import type { DaemonLog } from './log.js';
import { resolveNotifyCommand } from './notify-command.js';

const COMMAND_TIMEOUT_MS = 10_000;
const TERMINATION_GRACE_MS = 500;
const MAX_RUNNING_COMMANDS = 32;

/** The JSON line on the command's stdin. */
interface Notification {
  event: 'waiting' | 'completed' | 'failed';
  sessionId: string;
  cwd: string;
  title: string;
  detail: string;
}

/** The command may write `text` to a terminal, and decoding the JSON would restore its control characters. */
const toEscapedExcerpt = (text: string): string => toExcerpt(escapeInvisible(toExcerpt(text)));

/** Runs the `notify` command of config.yaml. No session waits for it, and its failures are only logged. */
export class Notifier {
  readonly #notifiedRequests = new WeakSet<UserRequest>();
  /** Includes the directories of closed sessions, because the files that they wrote remain. */
  readonly #sessionDirectories = new Set<string>();
  readonly #commands = new Set<OwnedProcess>();
  /** Commands start in the order of their events. */
  #lastStart: Promise<void> = Promise.resolve();
  #isClosed = false;

  constructor(
    private readonly env: NodeJS.ProcessEnv,
    private readonly log: Pick<DaemonLog, 'write' | 'writeError'>,
  ) {}

  handleSessionChange(session: LiveSession): void {
    this.#sessionDirectories.add(session.cwd);
    const request = session.state.status === 'waiting' ? session.openRequest : undefined;
    if (!request || this.#notifiedRequests.has(request)) return;
    this.#notifiedRequests.add(request);
    this.#sendNotification(session, 'waiting', session.waitingFor ?? '');
  }

  handleTaskEnd(session: LiveSession, { reason, error, unfinished }: TaskOutcome): void {
    if (reason === 'end_turn' && !unfinished)
      this.#sendNotification(session, 'completed', session.activity.answer);
    else this.#sendNotification(session, 'failed', error ?? unfinished ?? reason);
  }

  /** Terminates the running commands, and starts no more. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#commands].map((command) => command.terminate()));
  }

  #sendNotification(session: LiveSession, event: Notification['event'], detail: string): void {
    const title = toEscapedExcerpt(session.title ?? session.activity.firstMessage ?? '');
    const notification = {
      event,
      sessionId: session.id,
      cwd: session.cwd,
      title,
      detail: toEscapedExcerpt(detail),
    };
    this.#lastStart = this.#lastStart
      .then(() => this.#startCommand(notification))
      .catch((error) => this.log.writeError('notify fails', error));
  }

  async #startCommand(notification: Notification): Promise<void> {
    const { sessionId, cwd } = notification;
    const resolved = await resolveNotifyCommand(this.env, cwd, [...this.#sessionDirectories]);
    if (resolved.kind === 'unset' || this.#isClosed) return;
    if (resolved.kind === 'refused')
      return this.log.write('notify is skipped', { sessionId, cause: resolved.cause });
    if (this.#commands.size >= MAX_RUNNING_COMMANDS)
      return this.log.write('notify is skipped', { sessionId, cause: 'too many commands are running' });
    const command = spawnOwnedProcess({
      argv: resolved.argv,
      env: resolved.env,
      cwd: hnxHome(this.env),
      runDir: openRunDir(this.env),
      graceMs: TERMINATION_GRACE_MS,
    });
    this.#commands.add(command);
    command.stdout.resume();
    command.stderr.resume();
    command.stdin.end(`${JSON.stringify(notification)}\n`);
    void this.#superviseCommand(command, sessionId);
  }

  async #superviseCommand(command: OwnedProcess, sessionId: string): Promise<void> {
    const exit = await waitWithTimeout(COMMAND_TIMEOUT_MS, command.exited);
    if (!exit) await command.terminate();
    this.#commands.delete(command);
    if (exit?.code === 0) return;
    const cause = exit ? (exit.error?.code ?? exit.signal ?? `exit code ${exit.code}`) : 'timeout';
    this.log.write('notify fails', { sessionId, cause });
  }
}
