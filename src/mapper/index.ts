export type { HistoryRow, LogEvent, LogHeader, SessionRecord } from '../transport/records.js';
export { AcpRenderer, type ClientCapabilities } from './acp-renderer.js';
export * from './events.js';
export { type MapperOptions, mapHistory, SessionMapper } from './session-mapper.js';
export { Subagent } from './subagent.js';
export { KeptText, Transcript } from './transcript.js';
