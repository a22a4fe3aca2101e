/** The tap's `reply` record and dsh's error chain preserve only an error's message, so the code is a tag inside it. */

export type PluginErrorCode = 'TURN_NOT_FOUND' | 'MCP_TIMEOUT';

export const encodeErrorCode = (code: PluginErrorCode, value: number): string => `[HNX_${code} ${value}]`;

/** Returns the value of the tag `code` in `message`, or `undefined` if `message` has no such tag. */
export const decodeErrorCode = (code: PluginErrorCode, message: string): string | undefined =>
  new RegExp(`\\[HNX_${code} ([^\\]]*)\\]`).exec(message)?.[1];
