/** Loads the images of a history. dsh's log stores only a reference to each image. */
import type { HistoryRow } from '../../transport/records.js';
import type { TapConnection } from '../tap-connection.js';

/** The limit for the base64 data of one history. The latest images have priority. */
const MAX_IMAGE_CHARS = 16 * 1024 * 1024;

interface ContentBlock {
  type?: string;
  attachment?: { mediaType?: string };
  content?: unknown;
}

function findImageBlocks(content: unknown): ContentBlock[] {
  if (!Array.isArray(content)) return [];
  return content.flatMap((block: ContentBlock | null) =>
    block?.type === 'image' && block.attachment ? block : findImageBlocks(block?.content),
  );
}

/** Sets `data` and `mimeType` on the image blocks of the user messages and tool results in `rows`. */
export async function loadImageData(tap: TapConnection, rows: HistoryRow[]): Promise<void> {
  const images = rows.flatMap(([{ type, data }]) => {
    const fields = data as (ContentBlock & { message?: ContentBlock }) | undefined;
    return findImageBlocks(
      type === 'user/message' ? fields?.content : type === 'tool/result' && fields?.message?.content,
    );
  });
  let remainingChars = MAX_IMAGE_CHARS;
  for (const image of images.reverse()) {
    // An unreadable image remains a text placeholder in its message.
    const data = await tap.request('readImage', image.attachment as object).catch(() => '');
    remainingChars -= data.length;
    if (remainingChars < 0) return;
    if (data) Object.assign(image, { data, mimeType: image.attachment?.mediaType });
  }
}
