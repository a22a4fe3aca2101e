/** Converts between in-memory types and stored JSON, so that renaming a field cannot change a stored format. */

export interface Codec<T> {
  encode(value: T): object;
  decode(stored: unknown): T;
}

/** The stored key of each field of `T`, with a codec if the field's value needs one. */
export type FieldTable<T> = { [Name in keyof T]-?: string | [string, Codec<NonNullable<T[Name]>>] };

export function createObjectCodec<T>(table: FieldTable<T>): Codec<T> {
  const fields = Object.entries<string | [string, Codec<unknown>]>(table).map(([name, field]) =>
    typeof field === 'string' ? { name, key: field } : { name, key: field[0], codec: field[1] },
  );
  function convertFields(source: unknown, direction: keyof Codec<T>): object {
    const target: Record<string, unknown> = {};
    const isEncoding = direction === 'encode';
    for (const { name, key, codec } of fields) {
      const value = (source as Record<string, unknown>)[isEncoding ? name : key];
      if (value !== undefined) target[isEncoding ? key : name] = codec ? codec[direction](value) : value;
    }
    return target;
  }
  return {
    encode: (value) => convertFields(value, 'encode'),
    decode: (stored) => convertFields(stored, 'decode') as T,
  };
}

export const createArrayCodec = <T>({ encode, decode }: Codec<T>): Codec<T[]> => ({
  encode: (values) => values.map(encode),
  decode: (stored) => (stored as unknown[]).map(decode),
});
