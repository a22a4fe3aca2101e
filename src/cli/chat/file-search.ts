/** Ranks a project's paths by how well they match the text after `@`. */

const toSearchKey = (text: string): string => text.normalize().toLowerCase();

/** The start of the last segment of `path`, which may end with `/`. */
const findNameIndex = (path: string): number => path.lastIndexOf('/', path.length - 2) + 1;

function isSubsequence(query: string, key: string): boolean {
  let keyIndex = 0;
  for (let index = 0; index < query.length; index++) {
    keyIndex = key.indexOf(query.charAt(index), keyIndex) + 1;
    if (keyIndex === 0) return false;
  }
  return true;
}

/** A lower rank is a better match. */
const RANKS = { exact: 0, namePrefix: 1, name: 2, directory: 3, subsequence: 4 };

/** Returns `undefined` if `key` does not match. Tests that can only yield a rank above `maxRank` are skipped. */
function rankMatch(query: string, key: string, maxRank: number): number | undefined {
  if (key === query) return RANKS.exact;
  if (maxRank < RANKS.namePrefix) return undefined;
  if (!key.includes(query))
    return maxRank >= RANKS.subsequence && isSubsequence(query, key) ? RANKS.subsequence : undefined;
  const nameIndex = findNameIndex(key);
  if (key.startsWith(query, nameIndex) || (key.startsWith(query) && query.length >= nameIndex))
    return RANKS.namePrefix;
  return key.includes(query, nameIndex - query.length + 1) ? RANKS.name : RANKS.directory;
}

export class FileSearch {
  /** Files, and their directories with a trailing `/`. */
  readonly #paths: string[];
  readonly #keys: string[];

  constructor(files: string[]) {
    const directories = new Set<string>();
    for (const file of files) {
      let directory = file.slice(0, findNameIndex(file));
      for (
        ;
        directory && !directories.has(directory);
        directory = directory.slice(0, findNameIndex(directory))
      )
        directories.add(directory);
    }
    this.#paths = [...directories, ...files];
    this.#keys = this.#paths.map(toSearchKey);
  }

  /** Returns the best `limit` matches, ignoring case. Among equal matches, a shorter path comes first. */
  findMatches(query: string, limit: number): string[] {
    if (query === '' || query.endsWith('/')) {
      const children = this.#paths.filter(
        (path) => path !== query && path.startsWith(query) && findNameIndex(path) === query.length,
      );
      if (children.length > 0) return children.slice(0, limit);
    }
    const queryKey = toSearchKey(query);
    const matches: { path: string; rank: number }[] = [];
    this.#keys.forEach((key, index) => {
      const path = this.#paths[index] as string;
      const worstMatch = matches[limit - 1];
      // A path that is not shorter than the worst match needs a better rank to replace it.
      const maxRank = worstMatch
        ? worstMatch.rank - Number(path.length >= worstMatch.path.length)
        : RANKS.subsequence;
      const rank = rankMatch(queryKey, key, maxRank);
      if (rank === undefined || rank > maxRank) return;
      const previousIndex = matches.findLastIndex(
        (match) => match.rank < rank || (match.rank === rank && match.path.length <= path.length),
      );
      matches.splice(previousIndex + 1, 0, { path, rank });
      if (matches.length > limit) matches.pop();
    });
    return matches.map(({ path }) => path);
  }
}
