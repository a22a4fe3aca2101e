import { AcpRenderer } from '../../mapper/acp-renderer.js';
import type { AcpUpdate, SessionEvent } from '../../mapper/events.js';
import { getUsage } from '../../mapper/usage.js';
import type { Session, SessionConfig } from '../../session/api.js';
import type { RenderEvent } from '../../session/client/event-writer.js';
import type { JsonObject, RpcMessage } from '../../transport/json-rpc.js';
import { prefixChoiceNames } from '../client-profile.js';
import { type AcpClientConnection, createUpdateMessage } from '../connection.js';
import { sendUserRequest } from '../user-requests.js';
import { V1CustomAnswerReader } from './custom-answer-reader.js';
import { MessageSeparator } from './message-separator.js';

function toConfigUpdates({ commands, modes, configOptions }: SessionConfig): AcpUpdate[] {
  return [
    commands && { sessionUpdate: 'available_commands_update', availableCommands: commands },
    modes && { sessionUpdate: 'current_mode_update', currentModeId: modes.currentModeId },
    configOptions && {
      sessionUpdate: 'config_option_update',
      configOptions: prefixChoiceNames(configOptions),
    },
  ].filter((update) => update !== undefined);
}

/** Sends the events, configuration changes and user requests of one session to one ACP v1 client. */
export class V1SessionView {
  readonly #customAnswerReader: V1CustomAnswerReader;
  readonly #messageSeparator = new MessageSeparator();
  readonly #render: RenderEvent;

  /** Writes the session's history immediately. */
  constructor(
    private readonly session: Session,
    private readonly connection: AcpClientConnection,
  ) {
    const { capabilities, clientProfile } = connection;
    const separatorsBySessionId = new Map([[session.id, this.#messageSeparator]]);
    const messages: RpcMessage[] = [];
    const enqueueUpdate = (id: string, update: AcpUpdate, fields?: object): void => {
      const messageSeparator = separatorsBySessionId.getOrInsertComputed(id, () => new MessageSeparator());
      for (const separator of messageSeparator.getSeparators(update))
        messages.push(createUpdateMessage(id, separator));
      const isToolCall = update.sessionUpdate === 'tool_call' || update.sessionUpdate === 'tool_call_update';
      messages.push(createUpdateMessage(id, isToolCall ? clientProfile.escapeTitle(update) : update, fields));
    };
    const renderer = new AcpRenderer(session.id, capabilities, enqueueUpdate, session.cwd);
    this.#customAnswerReader = new V1CustomAnswerReader(session, (event) => this.#writeEvent(event));
    this.#render = (event) => {
      this.#messageSeparator.handleEvent(event);
      renderer.render(event);
      return messages.splice(0);
    };
    // Clients accumulate token usage, so replayed usage would be counted twice.
    for (const event of session.history) if (!getUsage(event)) this.#writeEvent(event);
  }

  /** Call this after the response that opens the session has been written. */
  subscribe(): void {
    const { session, connection } = this;
    const sendCommands = (): void => {
      if (session.state.status !== 'closed') this.#sendConfigUpdates({ commands: session.state.commands });
    };
    sendCommands();
    for (const delayMs of connection.clientProfile.commandResendDelaysMs)
      setTimeout(sendCommands, delayMs).unref();
    session.subscribe({
      handleEvent: (event) => this.#writeEvent(event),
      handleStateChange: (config) => this.#sendConfigUpdates(config),
      handleUserRequest: (request, { signal, isOwn }) =>
        sendUserRequest(request, {
          ...connection,
          sessionId: session.id,
          signal,
          formatPermissionParams: (params) => ({
            ...params,
            toolCall: connection.clientProfile.escapeTitle(params.toolCall as JsonObject),
          }),
          readCustomAnswer: () => this.#customAnswerReader.readAnswer(signal, isOwn),
        }),
    });
  }

  /** Calls `runPrompt`, unless `content` is the answer to a pending question. */
  handlePrompt(content: unknown, signal: AbortSignal, runPrompt: () => Promise<unknown>): Promise<unknown> {
    this.recordClientMessage();
    return this.#customAnswerReader.handlePrompt(content, signal, runPrompt);
  }

  recordClientMessage(): void {
    this.#messageSeparator.recordClientMessage();
  }

  #writeEvent(event: SessionEvent): void {
    this.connection.writer.writeEvent(this.#render, event);
  }

  #sendConfigUpdates(config: SessionConfig): void {
    for (const update of toConfigUpdates(config))
      this.connection.peer.send(createUpdateMessage(this.session.id, update));
  }
}
