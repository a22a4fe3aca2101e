import { expect, it } from 'vitest';
import { FileSearch } from '../../../src/cli/chat/file-search.js';

const search = new FileSearch([
  'carts/index.js',
  'lib/create-article.js',
  'src/cart.js',
  'src/ui/MiniCart.js',
  '文档/购物车.md',
]);

it.each([
  ['cart', ['carts/', 'src/cart.js', 'src/ui/MiniCart.js', 'carts/index.js', 'lib/create-article.js']],
  ['MINI', ['src/ui/MiniCart.js']],
  ['购物', ['文档/购物车.md']],
  ['src/', ['src/ui/', 'src/cart.js']],
  ['', ['carts/', 'lib/', 'src/', '文档/']],
  ['.*', []],
])('ranks the matches of "%s"', (query, expectedPaths) => {
  expect(search.findMatches(query, 10)).toEqual(expectedPaths);
});

it('keeps the best matches within the limit', () => {
  expect(search.findMatches('cart.js', 1)).toEqual(['src/cart.js']);
});
