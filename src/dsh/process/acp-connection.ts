import type { OwnedProcess } from '../../os/owned-process.js';
import { readMessages, toLine } from '../../transport/json-lines.js';
import { type PeerHandlers, type RpcErrorBody, type RpcMessage, RpcPeer } from '../../transport/json-rpc.js';
import { createExitFailure } from '../failures.js';
import type { DshSettings } from '../launch-config.js';
import { BOOT_FAILURE_PATTERN } from '../versions.js';

const STDERR_TAIL_CHARS = 2000;
// The line that reports a boot failure is followed by a long stack trace, and must stay in the buffer.
const STDERR_BUFFER_CHARS = 32_000;

export interface AcpConnectionListener extends PeerHandlers {
  onStderr(text: string): void;
  /** Called for each message in either direction. */
  onMessage(stream: 'to-dsh' | 'from-dsh', message: RpcMessage): void;
}

/** The JSON-RPC connection to the ACP server of one dsh process, on its stdin and stdout. */
export class DshAcpConnection {
  readonly peer: RpcPeer;
  /** Resolves to the exit error, after the pending requests have been rejected with it. */
  readonly exited: Promise<RpcErrorBody>;
  failure: RpcErrorBody | undefined;
  /** True if dsh has reported a boot failure on stderr. */
  hasBootFailed = false;
  /** The last `STDERR_BUFFER_CHARS` characters of dsh's stderr. */
  stderr = '';

  constructor(
    readonly process: OwnedProcess,
    settings: DshSettings,
    listener: AcpConnectionListener,
  ) {
    const { stdin, stdout, stderr, exited } = process;
    this.peer = new RpcPeer((message) => {
      listener.onMessage('to-dsh', message);
      if (stdin.writable) stdin.write(toLine(message));
    }, listener);
    readMessages(stdout, {
      onMessage: (message) => {
        listener.onMessage('from-dsh', message);
        this.peer.receive(message);
      },
      // Another plugin's console.log writes to stdout. Forwarding that would break the client's parser.
      onInvalid: (error, line) => listener.onStderr(`${line || error.message}\n`),
    });
    stderr.setEncoding('utf8').on('data', (text: string) => {
      this.stderr = (this.stderr + text).slice(-STDERR_BUFFER_CHARS);
      listener.onStderr(text);
      this.hasBootFailed ||= BOOT_FAILURE_PATTERN.test(this.stderr);
      if (this.hasBootFailed) void process.terminate();
    });
    this.exited = exited.then((exit) => {
      this.failure = createExitFailure(exit, settings, this.stderrTail);
      this.peer.fail(this.failure);
      return this.failure;
    });
  }

  /** The end of stderr without stack frames, which would displace the error message. */
  get stderrTail(): string {
    return this.stderr
      .replace(/^[ \t]+at .*\n/gm, '')
      .slice(-STDERR_TAIL_CHARS)
      .toWellFormed();
  }

  async terminate(): Promise<void> {
    await this.process.terminate();
    await this.exited;
  }
}
