/**
 * Renders Markdown one line at a time. `marked` parses each paragraph, heading and table. Lists, quotes and fences
 * have unbounded length, so they are tracked by line prefix, which avoids parsing their text repeatedly.
 */

import { Marked, type MarkedToken } from 'marked';
import markedCjkFriendly from 'marked-cjk-friendly';
import type { Display } from '../display.js';
import { wrapText } from '../layout.js';
import { MAX_PENDING_CHARS, StreamRenderer } from '../stream-renderer.js';
import { CodeHighlighter } from './code-highlighter.js';
import { renderInline } from './inline.js';
import { renderTable } from './table.js';

const MARGIN = /^(?:[ \t]{0,24}(?:> ?|(?:[-*+]|\d{1,9}[.)]) (?:\[[ xX]\] )?)){0,8}[ \t]{0,40}/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const FENCE = /^(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)/;
const DIVIDER = /^[|: ]*-[-|: ]*$/;
const MAX_PARAGRAPH_LINES = 8;

// CommonMark requires a space between a delimiter that touches punctuation and a letter, but CJK text has no spaces.
const markdownParser = new Marked(markedCjkFriendly());

/** A paragraph or table. `margin` is the list or quote prefix of its first line, and `lines` excludes the prefixes. */
interface Block {
  margin: string;
  lines: string[];
  /** Set if the table's first rows have been printed. */
  widths?: number[];
}

interface Fence {
  margin: string;
  /** Matches the line prefix that belongs to the enclosing list or quote. */
  indent: RegExp;
  closing: RegExp;
  highlighter: CodeHighlighter;
}

/** The margin of the lines that continue a list item or a quote. */
const getHangingMargin = (margin: string): string => margin.replace(/[^>\t]/g, ' ');

const renderMargin = ({ applyStyle }: Display, margin: string): string =>
  margin
    .replaceAll('\t', '    ')
    .replace(/[-*+]/g, '•')
    .replace(/\[[xX]\]/g, '[✓]')
    .replaceAll('>', applyStyle('dim', '▎'));

const countCells = (line: string): number =>
  line
    .trim()
    .replace(/^\||\|$/g, '')
    .split(/(?<!\\)\|/).length;

const isTable = ([head = '', divider = '']: string[]): boolean =>
  divider.includes('|') && DIVIDER.test(divider) && countCells(head) === countCells(divider);

export class MarkdownRenderer extends StreamRenderer {
  #block: Block | undefined;
  #fence: Fence | undefined;
  #isInList = false;
  /** A blank line is printed only when more text follows it. */
  #pendingBlankLine: string[] = [];

  get liveRows(): string[] {
    const { partialLine } = this;
    if (this.#fence) return partialLine ? [this.#renderCodeLine(this.#fence, partialLine, false)] : [];
    const next = parseLine(partialLine);
    const block = this.#block;
    const blocks =
      block && isContinuation(block, next)
        ? [{ ...block, lines: [...block.lines, ...next.lines] }]
        : [block ?? [], partialLine.trim() ? next : []].flat();
    const rows = blocks.flatMap((liveBlock) => this.#renderBlock(liveBlock));
    return rows.length > 0 ? [...this.#pendingBlankLine, ...rows] : [];
  }

  override finalize(): void {
    super.finalize();
    this.#closeBlock();
  }

  protected processLine(line: string): void {
    const fence = this.#fence;
    if (fence && line.trim() && !fence.indent.test(line)) this.#fence = undefined;
    else if (fence) {
      const isClosingFence = fence.closing.test(line.replace(fence.indent, ''));
      if (isClosingFence) this.#fence = undefined;
      this.#printRows([
        isClosingFence
          ? renderMargin(this.display, fence.margin) +
            this.display.applyStyle('dim', line.replace(fence.indent, '').trim())
          : this.#renderCodeLine(fence, line, true),
      ]);
      return;
    }
    const next = parseLine(line);
    if (this.#block && isContinuation(this.#block, next)) this.#extendBlock(this.#block, next);
    else this.#startBlock(line, next);
  }

  #startBlock(line: string, { margin, lines: [text = ''] }: Block): void {
    const isCode = !this.#block && !this.#isInList && /^( {4}|\t)/.test(line);
    this.#closeBlock();
    const [, fenceMarker, language = ''] = FENCE.exec(text) ?? [];
    if (!line.trim()) this.#pendingBlankLine = [''];
    else if (isCode) this.#printRows([line]);
    else if (fenceMarker) {
      this.#fence = {
        margin: getHangingMargin(margin),
        indent: new RegExp(
          `^(?: *> ?){${margin.split('>').length - 1}}[ \t]{0,${/[^>]*$/.exec(margin.replaceAll('> ', '>'))?.[0].length}}`,
        ),
        closing: new RegExp(`^ {0,3}${fenceMarker}+\\s*$`),
        highlighter: new CodeHighlighter(this.display, language),
      };
      this.#printRows([renderMargin(this.display, margin) + this.display.applyStyle('dim', text)]);
    } else this.#block = { margin, lines: [text] };
    if (line.trim() && !isCode) this.#isInList = /[^\s>]/.test(margin) || (this.#isInList && margin !== '');
  }

  #extendBlock(block: Block, { lines: [text = ''] }: Block): void {
    const last = block.lines.at(-1) ?? '';
    if (block.lines.length > 1 && isTable([last, text])) {
      // A table follows the paragraph with no blank line.
      block.lines.pop();
      this.#closeBlock();
      this.#block = { margin: getHangingMargin(block.margin), lines: [last, text] };
      return;
    }
    block.lines.push(text);
    if (!isTable(block.lines) || block.lines.join('').length < MAX_PENDING_CHARS) return;
    this.#printRows(this.#renderBlock(block, block));
    block.lines = block.lines.slice(0, 2);
  }

  #closeBlock(): void {
    if (this.#block) this.#printRows(this.#renderBlock(this.#block));
    this.#block = undefined;
  }

  #printRows(rows: string[]): void {
    this.print([...this.#pendingBlankLine.splice(0), ...rows]);
  }

  /** Code is not wrapped here, so that copying it adds no line breaks. */
  #renderCodeLine({ margin, indent, highlighter }: Fence, line: string, isComplete: boolean): string {
    return (
      renderMargin(this.display, margin) + highlighter.highlightLine(line.replace(indent, ''), isComplete)
    );
  }

  /** Stores the column widths in `continuedBlock`, for a table that has more rows. */
  #renderBlock({ margin, lines, widths }: Block, continuedBlock?: Block): string[] {
    const { display } = this;
    const columns = this.getColumns() - margin.replaceAll('\t', '    ').length;
    const rows = (markdownParser.lexer(lines.join('\n')) as MarkedToken[]).flatMap((token): string[] => {
      switch (token.type) {
        case 'paragraph':
          return wrapText(renderInline(display, token.tokens), columns);
        case 'heading': {
          const text = display.hasColors ? renderInline(display, token.tokens) : token.raw.trim();
          const style = token.depth === 1 ? 'underline' : token.depth === 2 ? 'magenta' : undefined;
          return wrapText(
            display.applyStyle('bold', style ? display.applyStyle(style, text) : text),
            columns,
          );
        }
        case 'hr':
          return [display.applyStyle('dim', '─'.repeat(Math.max(3, Math.min(columns, 40))))];
        case 'table': {
          const table = renderTable(display, token, columns, widths);
          if (continuedBlock) continuedBlock.widths = table.widths;
          return table.rows;
        }
        default:
          return token.raw.trim() ? wrapText(token.raw.trimEnd(), columns) : [];
      }
    });
    if (rows.length === 0) return margin ? [renderMargin(display, margin)] : [];
    const continuationMargin = renderMargin(display, getHangingMargin(margin));
    return rows.map((row, index) => (index === 0 ? renderMargin(display, margin) : continuationMargin) + row);
  }
}

function parseLine(line: string): Block {
  const margin = RULE.test(line) ? '' : (MARGIN.exec(line)?.[0] ?? '');
  return { margin, lines: [line.slice(margin.length)] };
}

/** True if the line in the second argument belongs to the block in the first. */
function isContinuation(
  { margin, lines }: Block,
  { margin: nextMargin, lines: [text = ''] }: Block,
): boolean {
  if (!text || nextMargin !== getHangingMargin(margin) || FENCE.test(text)) return false;
  // The parser drops a row's excess cells.
  if (isTable(lines)) return text.includes('|') && countCells(text) <= countCells(lines[0] ?? '');
  // The parser drops a duplicate link definition.
  if (/^\[[^\]]*\]:/.test(text)) return false;
  if (DIVIDER.test(text) && text.includes('|')) return isTable([lines.at(-1) ?? '', text]);
  return lines.length < MAX_PARAGRAPH_LINES && lines.join('').length + text.length < MAX_PENDING_CHARS;
}
