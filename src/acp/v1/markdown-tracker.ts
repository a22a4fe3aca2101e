/** A block quote, or the indentation width of a list item. */
type Container = '>' | number;

/** A fenced code block or raw HTML block. A blank line does not terminate it. */
interface LiteralBlock {
  opener: string;
  closer: string;
  isClosingLine(line: string): boolean;
}

const QUOTE = /^ {0,3}> ?/;
const LIST_ITEM = /^( {0,3}(?:[-+*]|\d{1,9}[.)]))(?: {1,4}(?=\S)| |$)/;
const FENCE = /^ {0,3}(?:(`{3,})(?!`)[^`]*|(~{3,}).*)$/s;
const RAW_HTML = /^ {0,3}(?:<(pre|script|style|textarea)(?=[\s>]|$)|<!--|<\?|<!\[CDATA\[|<![a-z])/i;
const RAW_HTML_CLOSERS: Record<string, string> = { '<!--': '-->', '<?': '?>', '<![CDATA[': ']]>' };
/** After one of these tags, a code fence is literal text until the next blank line. */
const HTML = /^ {0,3}<\/?(?:details|summary|div|p|table|tr|td|ul|ol|li|h[1-6])(?=[\s/>]|$)/i;
const HEADING_OR_RULE = /^ {0,3}(?:#{1,6}(?: |$)|[-*_=]{3,} *$)/;
// Bounds the parsing cost, because every line is matched against every open container.
const MAX_CONTAINERS = 32;

function parseBlockStart(line: string): LiteralBlock | undefined {
  const [, backticks, tildes] = FENCE.exec(line) ?? [];
  const fence = backticks ?? tildes;
  if (fence) {
    const closingFence = new RegExp(`^ {0,3}${fence[0]}{${fence.length},} *$`);
    return {
      opener: line,
      closer: fence,
      isClosingLine: (candidateLine) => closingFence.test(candidateLine),
    };
  }
  const [start, tag] = RAW_HTML.exec(line) ?? [];
  if (!start) return undefined;
  const closer = tag ? `</${tag.toLowerCase()}>` : (RAW_HTML_CLOSERS[start.trim()] ?? '>');
  return {
    opener: tag ? `<${tag}>` : start,
    closer,
    isClosingLine: (candidateLine) => candidateLine.toLowerCase().includes(closer),
  };
}

/** Parses streamed CommonMark line by line, and tracks the open `LiteralBlock` and its enclosing containers. */
export class MarkdownTracker {
  #partialLine = '';
  #containers: Container[] = [];
  #openBlock: LiteralBlock | 'paragraph' | 'html' | undefined;

  appendText(text: string): void {
    const lines = text.split('\n');
    const partialLine = lines.pop() as string;
    for (const line of lines) {
      this.#parseLine((this.#partialLine + line).replace(/\r$/, '').replaceAll('\t', '    '));
      this.#partialLine = '';
    }
    this.#partialLine += partialLine;
  }

  /** Returns the text that closes the open block and the text that reopens it on a new line. Both can be empty. */
  closeBlock(): { closer: string; opener: string } {
    const newline = this.#partialLine && '\n';
    this.appendText(newline);
    const block = this.#openBlock;
    if (typeof block !== 'object') return { closer: '', opener: '' };
    const formatPrefix = (marker: string): string =>
      this.#containers
        .map((container) => (container === '>' ? '> ' : `${marker} `.padStart(container)))
        .join('');
    const closer = `${formatPrefix(' ')}${block.closer}\n`;
    const opener = `${formatPrefix('-')}${block.opener}\n`;
    this.appendText(closer);
    return { closer: newline + closer, opener };
  }

  #parseLine(fullLine: string): void {
    let line = fullLine;
    const containers: Container[] = [];
    for (const container of this.#containers) {
      const width = container === '>' ? QUOTE.exec(line)?.[0].length : container;
      if (width === undefined || (container !== '>' && line.slice(0, width).trim())) break;
      containers.push(container);
      line = line.slice(width);
    }
    const continuesAllContainers = containers.length === this.#containers.length;
    const openBlock = this.#openBlock;
    if (continuesAllContainers && (typeof openBlock === 'object' || openBlock === 'html')) {
      if (openBlock === 'html' ? !line.trim() : openBlock.isClosingLine(line)) this.#openBlock = undefined;
      return;
    }
    const matchedContainerCount = containers.length;
    while (containers.length < MAX_CONTAINERS) {
      const [quote] = QUOTE.exec(line) ?? [];
      const [item = '', marker] = LIST_ITEM.exec(line) ?? [];
      if (!quote && !marker) break;
      containers.push(quote ? '>' : Math.max(item.length, Number(marker?.length) + 1));
      line = line.slice((quote ?? item).length);
    }
    const block = parseBlockStart(line);
    const isText = !block && line.trim() !== '' && !HTML.test(line) && !HEADING_OR_RULE.test(line);
    // Lazy continuation: a paragraph stays in its containers even if the line omits their markers.
    if (isText && openBlock === 'paragraph' && containers.length === matchedContainerCount) return;
    this.#containers = containers;
    if (block) this.#openBlock = FENCE.test(line) || !block.isClosingLine(line) ? block : undefined;
    else if (HTML.test(line)) this.#openBlock = 'html';
    else this.#openBlock = isText && !line.startsWith('    ') ? 'paragraph' : undefined;
  }
}
