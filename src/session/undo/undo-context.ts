import type { DshSession } from '../../dsh/session/dsh-session.js';
import type { UserRequest, UserResponse } from '../api.js';
import type { EventPublisher } from '../state/event-bus.js';
import type { SnapshotRecorder } from './snapshot-recorder.js';

/** The parts of a live session that diff, undo and rewind use. */
export interface UndoContext {
  cwd: string;
  recorder: SnapshotRecorder;
  eventBus: EventPublisher;
  getDshSession(): DshSession | undefined;
  ensureDshSession(): Promise<DshSession>;
  hasSubscribers(): boolean;
  dispatchUserRequest(request: UserRequest, signal: AbortSignal): Promise<UserResponse>;
}
