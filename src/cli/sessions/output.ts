import { writeAndFlush } from '../process.js';

/** Writes `text` to stdout. A reader that closes the pipe early, such as `head`, is not an error. */
export async function printListing(text: string | Uint8Array): Promise<void> {
  const error = await writeAndFlush(process.stdout, text);
  if (error && error.code !== 'EPIPE') throw new Error(`cannot write to stdout: ${error.message}.`);
}
