/** An invalid configuration file, variable or key. The command line exits with code 2. */
export class ConfigError extends Error {
  override name = 'ConfigError';
}

export type KeyPath = readonly (string | number)[];

/** Formats `path` as `hnx-tap config` takes it. A segment with special characters is quoted. */
export const formatKeyPath = (path: KeyPath): string =>
  path.map((key) => (/^[\p{L}\p{N}_-]+$/u.test(String(key)) ? key : JSON.stringify(key))).join('.');

/** An invalid value at `path`, which is relative to the value being parsed. `message` follows the key's name. */
export class ValueError extends Error {
  constructor(
    message: string,
    readonly path: KeyPath = [],
  ) {
    super(message);
  }
}

/** Runs `parse` for the child `key`, and prepends `key` to the path of its `ValueError`. */
export function parseChild<T>(key: string | number, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw error instanceof ValueError ? new ValueError(error.message, [key, ...error.path]) : error;
  }
}
