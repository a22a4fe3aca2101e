/** The modules that only a TTY needs. `openScreen` loads them lazily. */
export { default as truncate } from 'cli-truncate';
export { KeyDispatcher } from './key-dispatcher.js';
export { LiveRegion } from './live-region.js';
export { MarkdownRenderer } from './markdown/renderer.js';
export { ThoughtRenderer } from './stream-renderer.js';
export { createAnswerField, createInputBlocker } from './text-field.js';
