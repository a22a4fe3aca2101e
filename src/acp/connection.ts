import type { ClientCapabilities } from '../mapper/acp-renderer.js';
import type { AcpUpdate } from '../mapper/events.js';
import type { EventWriter } from '../session/client/event-writer.js';
import type { RpcMessage, RpcPeer } from '../transport/json-rpc.js';
import type { AcpClientProfile } from './client-profile.js';

/** The transport to one ACP client, and what the client declared in `initialize`. */
export interface AcpClientConnection {
  peer: RpcPeer;
  writer: EventWriter;
  capabilities: ClientCapabilities;
  clientProfile: AcpClientProfile;
}

export const createUpdateMessage = (sessionId: string, update: AcpUpdate, fields?: object): RpcMessage => ({
  jsonrpc: '2.0',
  method: 'session/update',
  params: { ...fields, sessionId, update },
});
