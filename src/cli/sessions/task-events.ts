import type { Emit, SessionEvent } from '../../mapper/events.js';

const isCommand = (event: SessionEvent): boolean =>
  event.type === 'user' && /^\/[\w-]+(\s|$)/.test(event.text);

const isBuiltInReply = (event: SessionEvent): boolean => event.type === 'text' && event.id.endsWith('-reply');

/**
 * Returns an `Emit` that forwards every event to `emit`, except slash commands that start no turn and their
 * replies.
 */
export function createTaskFilter(emit: Emit): Emit {
  let isInTurn = false;
  /** Emitted only if a turn follows it. */
  let pendingCommand: SessionEvent | undefined;
  return (event) => {
    if (event.type === 'turn_start') isInTurn = true;
    if (event.type === 'user' || isBuiltInReply(event)) pendingCommand = isCommand(event) ? event : undefined;
    if (event === pendingCommand || isBuiltInReply(event)) return;
    if (pendingCommand && isInTurn) {
      emit(pendingCommand);
      pendingCommand = undefined;
    }
    if (event.type === 'turn_end') isInTurn = false;
    if (!pendingCommand || event.type !== 'text') emit(event);
  };
}
