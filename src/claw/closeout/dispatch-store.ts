import { type RecordCodec, RecordStore } from '../record-store.js';

/** The fields of claw's `knowledgeDispatch` that the writer needs. */
export interface Dispatch {
  prompt: string;
  sourcePlanTitle?: string;
  model?: string | null;
  reasoningEffort?: string | null;
}

/** A dispatch that no writer has finished. claw does not store dispatches, so this record is the only copy. */
export interface PendingDispatch {
  id: string;
  createdAt: number;
  /** The number of times that the dispatch has been sent to a writer. */
  attemptCount: number;
  dispatch: Dispatch;
}

/** A dispatch as claw sends it, and as it is stored. */
export type StoredDispatch = {
  prompt: string;
  sourcePlanTitle?: string;
  model?: string | null;
  reasoningEffort?: string | null;
};

/** The format of `claw/closeout/<session hash>/<id>.json`. Do not rename its keys. */
type StoredRecord = {
  version: 1;
  id: string;
  createdAt: number;
  attemptCount: number;
  dispatch: StoredDispatch;
};

export function decodeDispatch({
  prompt,
  sourcePlanTitle,
  model,
  reasoningEffort,
}: StoredDispatch): Dispatch {
  return { prompt, sourcePlanTitle, model, reasoningEffort };
}

const DISPATCH_CODEC: RecordCodec<PendingDispatch, StoredRecord> = {
  encode({ id, createdAt, attemptCount, dispatch: { prompt, sourcePlanTitle, model, reasoningEffort } }) {
    return {
      version: 1,
      id,
      createdAt,
      attemptCount,
      dispatch: { prompt, sourcePlanTitle, model, reasoningEffort },
    };
  },
  decode({ version, id, createdAt, attemptCount, dispatch }) {
    const isValid = version === 1 && typeof id === 'string' && typeof dispatch?.prompt === 'string';
    return isValid ? { id, createdAt, attemptCount, dispatch: decodeDispatch(dispatch) } : undefined;
  },
};

export const openDispatchStore = (parentId: string): RecordStore<PendingDispatch> =>
  new RecordStore('closeout', parentId, DISPATCH_CODEC);
