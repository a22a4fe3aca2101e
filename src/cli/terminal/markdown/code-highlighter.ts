import type { HLJSApi } from 'highlight.js';
import type { Display, Style } from '../display.js';

// A longer comment or string loses its color. Some grammars have quadratic running time.
const MAX_CONTEXT_CHARS = 1500;

const SCOPES: [Style, string][] = [
  ['magenta', 'keyword doctag template-tag selector-tag name'],
  ['green', 'string regexp addition'],
  ['yellow', 'number literal symbol bullet variable template-variable'],
  ['blue', 'title section selector-id selector-class'],
  ['cyan', 'type built_in attr attribute meta'],
  ['red', 'deletion'],
  ['dim', 'comment quote'],
];
const STYLES = new Map(SCOPES.flatMap(([style, names]) => names.split(' ').map((name) => [name, style])));
const ENTITIES: Record<string, string> = { amp: '&', lt: '<', gt: '>', quot: '"', '#x27': "'" };

/** Highlights a code block one line at a time. */
export class CodeHighlighter {
  /** Undefined if colors are disabled or the language is unknown. */
  readonly #highlighter: HLJSApi | undefined;
  /** The lines since the start of an unterminated comment or string. */
  #context = '';

  constructor(
    private readonly display: Display,
    private readonly language: string,
  ) {
    if (!language || !display.hasColors) return;
    // Loaded lazily, because the grammars load slowly, and with `require`, because rendering is synchronous.
    const highlighter = require('highlight.js/lib/common') as HLJSApi;
    if (highlighter.getLanguage(language)) this.#highlighter = highlighter;
  }

  /** Highlights the next line. `isComplete` is false if more of it may follow. */
  highlightLine(line: string, isComplete: boolean): string {
    if (!this.#highlighter || line.length > MAX_CONTEXT_CHARS) return line;
    const source = `${this.#context}${line}\n`;
    const html = this.#highlighter.highlight(source, { language: this.language, ignoreIllegals: true }).value;
    const start = html.lastIndexOf('\n', html.lastIndexOf('\n') - 1) + 1;
    const openScopes: (Style | undefined)[] = [];
    let highlighted = '';
    for (const { 0: part, 1: scope, index } of html.matchAll(
      /<span class="(?:hljs-)?([\w-]+)[^>]*>|<\/span>|[^<\n]+|\n/g,
    )) {
      if (scope) openScopes.push(STYLES.get(scope));
      else if (part === '</span>') openScopes.pop();
      else if (index < start) continue;
      else if (part !== '\n') {
        const text = part.replace(/&([^;]+);/g, (entity, name) => ENTITIES[name] ?? entity);
        const style = openScopes.at(-1);
        highlighted += style ? this.display.applyStyle(style, text) : text;
      } else if (isComplete)
        this.#context = openScopes.length > 0 && source.length < MAX_CONTEXT_CHARS ? source : '';
    }
    return highlighted;
  }
}
