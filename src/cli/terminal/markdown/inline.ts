import type { MarkedToken, Token } from 'marked';
import type { Display } from '../display.js';
import { escapeControl } from '../text.js';

const STYLES = { strong: 'bold', em: 'italic', del: 'strikethrough' } as const;

function renderToken(display: Display, token: MarkedToken): string {
  const { applyStyle } = display;
  switch (token.type) {
    case 'strong':
    case 'em':
    case 'del':
      // A single tilde usually means "approximately" or the home directory.
      return /^~[^~]/.test(token.raw)
        ? token.raw
        : applyStyle(STYLES[token.type], renderInline(display, token.tokens));
    case 'codespan':
      return applyStyle('cyan', token.text);
    case 'escape':
      return token.text;
    case 'br':
      return '\n';
    case 'link':
    case 'image': {
      // The URL is always shown, so that the link text cannot spoof it.
      const url = applyStyle('underline', escapeControl(token.href));
      if (!/^!?\[/.test(token.raw)) return applyStyle('underline', token.raw);
      return token.text === token.href ? url : `${renderInline(display, token.tokens)} (${url})`;
    }
    default:
      return token.raw;
  }
}

/** Without colors the Markdown syntax is kept, because nothing else would convey the formatting. */
export const renderInline = (display: Display, tokens: Token[]): string =>
  tokens
    .map((token) => (display.hasColors ? renderToken(display, token as MarkedToken) : token.raw))
    .join('');
