import { tryOrUndefined } from '../../os/try.js';
import { toChunkRecord, toChunkRowRecord } from '../../transport/chunks.js';
import type { TapDialer } from '../../transport/dialer.js';
import type { LogEvent, SessionRecord } from '../../transport/records.js';
import { onAgentSettled } from '../agent-state.js';
import type { Context, Frame, Session } from '../dsh.js';
import type { FileSemantics } from '../files/file-semantics.js';
import { getDisplayReason } from '../versions.js';
import { watchJobOutput } from './job-output.js';
import { RowBuilder } from './row-builder.js';

interface SessionStream {
  tap: TapDialer;
  slot: number;
  rowBuilder: RowBuilder;
}

function sendChunk(tap: TapDialer, record: SessionRecord): void {
  const isDelta = record[0] === 'text' || record[0] === 'thought';
  if (isDelta && typeof record[3] !== 'string')
    throw new TypeError(`the text of a ${record[0]} delta is not a string`);
  tap.send(record);
  if (isDelta) tap.hurry();
}

function sendEvent({ tap, slot, rowBuilder }: SessionStream, event: LogEvent): void {
  const chunk = toChunkRowRecord(slot, event);
  if (chunk) sendChunk(tap, chunk);
  else {
    const row = rowBuilder.buildRow(event);
    // A value that is not serializable must throw here: later it would fail the whole frame.
    // Strings are skipped because they are always serializable, and long ones are slow to encode.
    JSON.stringify(row, (_key, value) => (typeof value === 'string' ? '' : value));
    tap.send(['event', slot, ...row]);
  }
  // The host delays the ACP copy of this text until the event arrives, and dsh writes that copy in this tick.
  if (event.type === 'assistant/message') tap.flush();
}

function sendFrame({ tap, slot }: SessionStream, frame: Frame): void {
  if (frame.type === 'start' || frame.type === 'end') tap.send([frame.type, slot]);
  const record = frame.type === 'chunk' && toChunkRecord(slot, frame.chunk);
  if (record) sendChunk(tap, record);
}

/** Forwards dsh's session events and model stream frames to the tap of their session. */
export function forwardBuses(
  ctx: Context,
  getTap: (session: Session) => TapDialer | undefined,
  fileSemantics: FileSemantics = {},
): void {
  const streams = new WeakMap<Session, SessionStream>();
  let nextSlot = 0;

  /** Undefined if the session has no tap, or its tap has stopped. */
  function getStream(session: Session): SessionStream | undefined {
    if (!streams.has(session)) {
      const tap = getTap(session);
      if (!tap) return undefined;
      const slot = nextSlot++;
      streams.set(session, {
        tap,
        slot,
        rowBuilder: new RowBuilder(ctx, session.id, { session, fileSemantics }),
      });
      tap.send(['session', slot, { ...session.header, id: session.id }]);
    }
    const stream = streams.get(session);
    return stream?.tap.stopped ? undefined : stream;
  }

  /** If `send` throws, an `unreadable` record with `type` replaces the event. */
  function forwardEvent(
    session: Session | undefined,
    type: unknown,
    send: (stream: SessionStream) => void,
  ): void {
    // An event without a session has no tap. The host detects missing deltas itself.
    const stream = session && tryOrUndefined(() => getStream(session));
    try {
      if (stream) send(stream);
    } catch {
      tryOrUndefined(() => stream?.tap.send(['unreadable', stream.slot, String(type)]));
    }
  }

  watchJobOutput(ctx, {
    isBehind: (session) => getStream(session)?.tap.isBehind ?? true,
    send: (session, ...output) =>
      forwardEvent(session, 'job output', ({ tap, slot }) => tap.send(['output', slot, ...output])),
  });
  ctx.on('session/event', (session, event) =>
    forwardEvent(session, event?.type, (stream) => sendEvent(stream, event)),
  );
  ctx.on('agent/assistant-stream', (payload) =>
    forwardEvent(payload?.agent?.session, 'agent/assistant-stream', (stream) =>
      sendFrame(stream, payload.frame),
    ),
  );
  onAgentSettled(ctx, ({ session }) =>
    forwardEvent(session, 'agent/status', ({ tap, slot }) => {
      tap.send(['settled', slot]);
      // dsh writes the prompt's response in this tick. Sending the record first saves the host a round trip.
      tap.flush();
    }),
  );
  ctx.on('hnx/notice', (session, text) =>
    forwardEvent(session, 'hnx/notice', ({ tap, slot }) => tap.send(['notice', slot, String(text)])),
  );
  ctx.on(
    'approval/request',
    (request, next) => {
      forwardEvent(request?.agent?.session, 'approval/request', ({ tap, slot }) => {
        const reason = getDisplayReason(request);
        if (request.callId && reason) tap.send(['approval', slot, String(request.callId), String(reason)]);
      });
      return next();
    },
    // dsh's ACP server handles the request without calling later listeners.
    { prepend: true },
  );
}
