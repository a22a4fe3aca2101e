/** Simulates an `apply_patch` call on the current files, and computes its net effect on each path. */

import type { ViewDiff } from '../../transport/records.js';
import { FilePreviewer, getFileInfo, isSymbolicLink } from './file-preview.js';
import type { PatchHunk, PatchLibrary, PatchOperation, ResolvedPath } from './file-semantics.js';

const CONTEXT_LINE_COUNT = 3;
const LINE_ENDING_SAMPLE_LENGTH = 4096;
const REJECTION = 'Unless the files change first, dsh will reject the patch:';

/** The content of a path after some of the patch's operations. */
interface Content {
  /** Undefined if the file could not be read, or a hunk does not match. */
  text: string | undefined;
  /** The file on disk that `hunks` turn into `text`. Undefined if the patch itself supplies the text. */
  source?: { file: SimulatedFile; rawText: string | undefined };
  hunks: PatchHunk[];
}

interface SimulatedFile extends ResolvedPath {
  /** `unchanged` until an operation writes or deletes the path. */
  content: Content | 'absent' | 'unchanged';
  rejection?: string;
}

const normalizeLineEndings = (text: string): string => text.replaceAll('\r\n', '\n');
const splitLines = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
const joinLines = (lines: string[]): string => lines.map((line) => `${line}\n`).join('');

/** dsh writes `text` with the most frequent line ending at the start of the source file, `rawText`. */
function restoreLineEndings(text: string, rawText = ''): string {
  const lineEndings = rawText.slice(0, LINE_ENDING_SAMPLE_LENGTH).match(/\r?\n/g) ?? [];
  const crlfCount = lineEndings.filter((ending) => ending !== '\n').length;
  return crlfCount * 2 > lineEndings.length ? text.replace(/\r?\n/g, '\r\n') : text;
}

/** Removes the lines that both texts start and end with, except for the context. */
function trimCommonLines(before: string, after: string): { oldText: string; newText: string } {
  const [oldLines, newLines] = [splitLines(before), splitLines(after)];
  const maxCount = Math.min(oldLines.length, newLines.length);
  let prefixCount = 0;
  while (prefixCount < maxCount && oldLines[prefixCount] === newLines[prefixCount]) prefixCount++;
  let suffixCount = 0;
  while (
    prefixCount + suffixCount < maxCount &&
    oldLines.at(-1 - suffixCount) === newLines.at(-1 - suffixCount)
  )
    suffixCount++;
  const trimLines = (lines: string[]): string =>
    lines
      .slice(Math.max(0, prefixCount - CONTEXT_LINE_COUNT), lines.length - suffixCount + CONTEXT_LINE_COUNT)
      .join('');
  return { oldText: trimLines(oldLines), newText: trimLines(newLines) };
}

class PatchSimulation {
  /** Keyed by real path, so that different paths to one file share its state. */
  readonly #files = new Map<string, SimulatedFile>();
  readonly #previewer = new FilePreviewer();
  readonly #library: PatchLibrary;
  readonly #resolvePath: (path: string) => ResolvedPath;

  constructor(library: PatchLibrary, resolvePath: (path: string) => ResolvedPath) {
    this.#library = library;
    this.#resolvePath = resolvePath;
  }

  /** An operation that dsh would reject is simulated too: dsh checks the patch only after the approval. */
  applyOperation(operation: PatchOperation): void {
    const file = this.#getFile(operation.path);
    if (operation.kind === 'add') {
      file.content = { text: operation.content, hunks: [] };
      return;
    }
    if (operation.kind !== 'delete' && operation.kind !== 'update')
      throw new Error('unknown patch operation');
    if (file.content === 'absent' || (file.content === 'unchanged' && !getFileInfo(file.real)))
      file.rejection ??= 'this file does not exist';
    const removesSource = operation.kind === 'delete' || operation.moveTo !== undefined;
    if (removesSource && isSymbolicLink(this.#resolvePath(operation.path).requested))
      file.rejection ??= 'it deletes or moves this file through a symbolic link';
    if (operation.kind === 'delete') {
      file.content = 'absent';
      return;
    }
    const content = this.#readContent(file);
    const result =
      content.text === undefined ? undefined : this.#library.applyHunks(content.text, operation.hunks);
    if (result?.ok === false) file.rejection ??= 'a hunk does not match this file';
    const destination = operation.moveTo === undefined ? file : this.#getFile(operation.moveTo);
    if (removesSource && destination === file) file.rejection ??= 'it moves this file onto itself';
    file.content = 'absent';
    destination.content = {
      source: content.source,
      text: result?.ok ? result.after : undefined,
      hunks: [...content.hunks, ...operation.hunks],
    };
  }

  getDiffs(): ViewDiff[] {
    return [...this.#files.values()].flatMap((file) => {
      const [first, ...rest] = this.#getFileDiffs(file) as [ViewDiff, ...ViewDiff[]];
      const note = [file.rejection && `${REJECTION} ${file.rejection}.`, first.note]
        .filter(Boolean)
        .join(' ');
      return [{ ...first, note: note || undefined }, ...rest];
    });
  }

  #getFile(path: string): SimulatedFile {
    const resolved = this.#resolvePath(path);
    const file = this.#files.get(resolved.real) ?? { ...resolved, content: 'unchanged' };
    this.#files.set(resolved.real, file);
    return file;
  }

  #readContent(file: SimulatedFile): Content {
    if (typeof file.content === 'object') return file.content;
    if (file.content === 'absent') return { text: undefined, hunks: [] };
    const rawText = this.#previewer.readWholeText(file.real);
    // dsh drops a byte order mark when it decodes a file.
    const text = rawText && normalizeLineEndings(rawText).replace(/^\uFEFF/, '');
    return { text, source: { file, rawText }, hunks: [] };
  }

  #getFileDiffs(file: SimulatedFile): ViewDiff[] {
    const { content, display: path, real } = file;
    if (typeof content === 'string') {
      const { oldText, note } = this.#previewer.readLostContent(real, 'deletes');
      const absentNote =
        oldText === null && !file.rejection ? 'This file exists only during the patch.' : note;
      return [{ path, operation: 'delete', oldText: oldText ?? '', newText: '', note: absentNote }];
    }
    const { text, source, hunks } = content;
    if (source?.file === file) return this.#getUpdateDiffs(path, content, source.rawText);
    const lostContent = this.#previewer.readLostContent(real, 'replaces');
    const operation = lostContent.oldText === null ? 'add' : 'overwrite';
    const diff = { path, operation, movedFrom: source?.file.display, ...lostContent } as const;
    if (text !== undefined && (!source || this.#previewer.reserveText(text)))
      return [{ ...diff, newText: restoreLineEndings(text, source?.rawText) }];
    const note =
      `${lostContent.note ?? ''} The new content is not shown, only the patch's hunks for it.`.trim();
    return [{ ...diff, newText: '', note }, ...getHunkDiffs(path, hunks)];
  }

  #getUpdateDiffs(path: string, { text, hunks }: Content, rawText: string | undefined): ViewDiff[] {
    if (text !== undefined && rawText !== undefined) {
      const isMixed = rawText.includes('\r\n') && /(?<!\r)\n/.test(rawText);
      const note = isMixed ? 'This also converts its mixed line endings to one kind.' : undefined;
      const excerpt = trimCommonLines(normalizeLineEndings(rawText), text);
      if (this.#previewer.reserveText(excerpt.oldText))
        return [{ path, operation: 'update', ...excerpt, note }];
    }
    const [first = { path, operation: 'update', oldText: '', newText: '' }, ...rest] = getHunkDiffs(
      path,
      hunks,
    );
    return [{ ...first, note: "These are the patch's hunks, not a comparison with the file." }, ...rest];
  }
}

const getHunkDiffs = (path: string, hunks: PatchHunk[]): ViewDiff[] =>
  hunks.map(({ oldLines, newLines }) => ({
    path,
    operation: 'update',
    oldText: joinLines(oldLines),
    newText: joinLines(newLines),
  }));

/** At least one diff for each path that `patch` writes or deletes. Throws if its effect cannot be determined. */
export function previewPatch(
  patch: string,
  library: PatchLibrary,
  resolvePath: (path: string) => ResolvedPath,
): ViewDiff[] {
  const simulation = new PatchSimulation(library, resolvePath);
  for (const operation of library.parsePatch(patch)) simulation.applyOperation(operation);
  return simulation.getDiffs();
}
