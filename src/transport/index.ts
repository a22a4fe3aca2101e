export { hnxHome, openRunDir } from '../os/run-dir.js';
export {
  AdmissionError,
  type DialOptions,
  dial,
  type Listener,
  listen,
  PROTOCOL_VERSION,
} from './admission.js';
export type { BacklogLimits } from './backlog.js';
export { encodeFrame, FrameError, FrameReader, MAX_FRAME_BYTES } from './codec.js';
export { TapDialer, type TapDialerOptions } from './dialer.js';
export { TapListener, type TapListenerEvents } from './listener.js';
export type * from './records.js';
