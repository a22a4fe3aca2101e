import type { Emit } from './events.js';

export type BlockKind = 'text' | 'thought';

/** A complete block, as the log commits it or dsh's ACP server sends it. rc.8's ACP server omits `messageId`. */
export interface TextBlock {
  kind: BlockKind;
  text: string;
  messageId?: string;
}

interface EmittedBlock extends TextBlock {
  /** The `id` of the block's events. */
  id: string;
  /** True if the log has no counterpart, so that the block is no evidence that the log lags behind ACP. */
  isAcpOnly?: boolean;
}

/** A block of the current attempt that is not committed yet. */
interface OpenBlock {
  index: number;
  id: string;
  emittedText: string;
  /** A high surrogate that is buffered until its low surrogate arrives. */
  pendingSurrogate: string;
}

interface BlockQueue {
  openBlocks: OpenBlock[];
  /** Blocks emitted from ACP whose commit has not arrived from the log. */
  unmatchedAcpBlocks: EmittedBlock[];
  /** Blocks emitted from the log that have not arrived over ACP. */
  unmatchedLogBlocks: EmittedBlock[];
}

// Bounds the lists if one source never sends a kind of block. For example, rc.8 sends no thoughts over ACP.
const MAX_UNMATCHED_BLOCKS = 1024;

const createQueue = (): BlockQueue => ({ openBlocks: [], unmatchedAcpBlocks: [], unmatchedLogBlocks: [] });

const isSameBlock = (a: TextBlock, b: TextBlock): boolean =>
  (!a.messageId || !b.messageId || a.messageId === b.messageId) && a.text === b.text;

/** Removes and returns the counterpart of `block`. Also removes earlier blocks, which the source of `block` skipped. */
function takeMatch(unmatchedBlocks: EmittedBlock[], block: TextBlock): EmittedBlock | undefined {
  const index = unmatchedBlocks.findIndex((candidate) => isSameBlock(candidate, block));
  return unmatchedBlocks.splice(0, index + 1).at(-1);
}

function addUnmatched(unmatchedBlocks: EmittedBlock[], block: EmittedBlock): void {
  if (unmatchedBlocks.push(block) > MAX_UNMATCHED_BLOCKS) unmatchedBlocks.shift();
}

/**
 * Emits each block once, in whatever order its deltas, its commit in the log and its ACP update arrive.
 * Text and thoughts have separate queues, because a source may deliver only one of the two kinds.
 */
export class Reconciler {
  readonly #queues: Record<BlockKind, BlockQueue> = { text: createQueue(), thought: createQueue() };

  constructor(
    private readonly emit: Emit,
    private readonly createId: () => string,
  ) {}

  /** The caller passes only deltas that continue the attempt without a gap. */
  addDelta(kind: BlockKind, index: number, delta: string): void {
    const { openBlocks, unmatchedAcpBlocks } = this.#queues[kind];
    // While the log lags behind ACP, a delta belongs to a block that is already emitted or to a discarded attempt.
    if (delta === '' || unmatchedAcpBlocks.some(({ isAcpOnly }) => !isAcpOnly)) return;
    let block = openBlocks.findLast((openBlock) => openBlock.index === index);
    if (!block) {
      block = { index, id: this.createId(), emittedText: '', pendingSurrogate: '' };
      openBlocks.push(block);
    }
    let text = block.pendingSurrogate + delta;
    const endsInHighSurrogate = (text.charCodeAt(text.length - 1) & 0xfc00) === 0xd800;
    block.pendingSurrogate = endsInHighSurrogate ? text.slice(-1) : '';
    if (endsInHighSurrogate) text = text.slice(0, -1);
    block.emittedText += text;
    if (text) this.emit({ type: kind, id: block.id, text });
  }

  /** Ends the attempt with the `blocks` that the log has committed. */
  commitAttempt(blocks: TextBlock[], expectsAcpUpdates: boolean): void {
    for (const block of blocks) {
      const queue = this.#queues[block.kind];
      if (takeMatch(queue.unmatchedAcpBlocks, block)) continue;
      // The log is now ahead of ACP, so the remaining ACP blocks will never be matched.
      queue.unmatchedAcpBlocks = [];
      const emittedBlock = this.#completeBlock(block);
      if (expectsAcpUpdates) addUnmatched(queue.unmatchedLogBlocks, emittedBlock);
    }
    this.discardAttempt('dsh did not commit the text');
  }

  /**
   * Returns the id of the block's events.
   * @param isTapCurrent True if the tap has delivered every delta and commit that preceded `block`.
   */
  addAcpBlock(block: TextBlock, isTapCurrent: boolean): string {
    const queue = this.#queues[block.kind];
    const logBlock = takeMatch(queue.unmatchedLogBlocks, block);
    if (logBlock) return logBlock.id;
    // If dsh exits right after a commit, the tap can have delivered all deltas of `block` and not the commit.
    const isAcpOnly = isTapCurrent && queue.openBlocks[0]?.emittedText !== block.text;
    const emittedBlock = isAcpOnly ? this.#emitAcpOnlyBlock(block) : this.#completeBlock(block);
    addUnmatched(queue.unmatchedAcpBlocks, emittedBlock);
    return emittedBlock.id;
  }

  /** True if the log has already committed `block`, which has arrived over ACP. */
  isLogged(block: TextBlock): boolean {
    return this.#queues[block.kind].unmatchedLogBlocks.some((logBlock) => isSameBlock(logBlock, block));
  }

  /** Returns a function to call when the log has caught up with this point. It drops the ACP blocks that the log missed. */
  markSyncPoint(): () => void {
    const queues = Object.values(this.#queues);
    const earlierBlocks = new Set(queues.flatMap((queue) => queue.unmatchedAcpBlocks));
    return () => {
      for (const queue of queues)
        queue.unmatchedAcpBlocks = queue.unmatchedAcpBlocks.filter((block) => !earlierBlocks.has(block));
    };
  }

  /** Retracts the uncommitted text of the current attempt. */
  discardAttempt(reason: string, kinds: BlockKind[] = ['thought', 'text']): void {
    const blocks = kinds.flatMap((kind) =>
      this.#queues[kind].openBlocks
        .splice(0)
        .flatMap((block) => (block.emittedText ? { ...block, kind } : [])),
    );
    const lost = blocks.findLast(({ emittedText }) => emittedText.trim())?.kind ?? 'whitespace';
    if (blocks.length > 0) this.emit({ type: 'retract', ids: blocks.map(({ id }) => id), reason, lost });
  }

  /** Leaves the open blocks unchanged, because `block` is not their commit. */
  #emitAcpOnlyBlock(block: TextBlock): EmittedBlock {
    const id = this.createId();
    this.emit({ type: block.kind, id, text: block.text });
    return { ...block, id, isAcpOnly: true };
  }

  /** Emits the part of `block` that the first open block lacks. */
  #completeBlock(block: TextBlock): EmittedBlock {
    const { kind, text } = block;
    const { openBlocks } = this.#queues[kind];
    if (openBlocks[0] && !text.startsWith(openBlocks[0].emittedText))
      this.discardAttempt('dsh committed a different text', [kind]);
    const { id, emittedText } = openBlocks.shift() ?? { id: this.createId(), emittedText: '' };
    if (text.length > emittedText.length) this.emit({ type: kind, id, text: text.slice(emittedText.length) });
    return { ...block, id };
  }
}
