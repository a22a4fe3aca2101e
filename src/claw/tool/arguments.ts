import { ClawError } from '../errors.js';
import { isJsonObject, type JsonObject } from '../json.js';

export interface ArgumentType {
  /** The type's name in the tool description and in error messages. */
  name: string;
  /** Returns the value to send to claw, or undefined if `value` does not have this type. */
  parse(value: unknown, operation: string, path: string): unknown;
}

export interface Argument {
  type: ArgumentType;
  /** The key in claw's input, if it differs from the argument's name. It is also accepted as an alias. */
  key?: string;
  aliases?: string[];
  required?: true;
}

export type Arguments = Record<string, Argument>;

export function createArgumentError(operation: string, message: string): ClawError {
  const codePrefix = operation.startsWith('delegate.') ? 'DELEGATE' : 'CLAW';
  return new ClawError(`${codePrefix}_INVALID_ARGUMENTS`, message);
}

const createSimpleType = (name: string, isValid: (value: unknown) => boolean): ArgumentType => ({
  name,
  parse: (value) => (isValid(value) ? value : undefined),
});

export const stringType: ArgumentType = createSimpleType('string', (value) => typeof value === 'string');
export const booleanType: ArgumentType = createSimpleType('boolean', (value) => typeof value === 'boolean');
export const anyObjectType: ArgumentType = createSimpleType('object', isJsonObject);
export const digestType: ArgumentType = createSimpleType(
  '64 hex digits',
  (value) => typeof value === 'string' && /^[\da-f]{64}$/.test(value),
);

export const createTextType = (max?: number): ArgumentType =>
  createSimpleType(
    max ? `text of 1 to ${max} characters` : 'text',
    (value) => typeof value === 'string' && value.trim() !== '' && value.length <= (max ?? Infinity),
  );

export const createIntegerType = (min: number, max?: number): ArgumentType =>
  createSimpleType(
    max ? `integer from ${min} to ${max}` : `integer from ${min}`,
    (value) => Number.isSafeInteger(value) && Number(value) >= min && Number(value) <= (max ?? Infinity),
  );

export const createEnumType = (...values: string[]): ArgumentType =>
  createSimpleType(values.join('|'), (value) => values.includes(value as string));

/** A single item is accepted as a list of one item. */
export const createListType = (itemType: ArgumentType): ArgumentType => ({
  name: `[${itemType.name}]`,
  parse: (value, operation, path) =>
    [value].flat().map((item, index) => parseValue(itemType, item, operation, `${path}[${index}]`)),
});

export const createObjectType = (
  shape: Arguments,
  name: string = `{${formatSignature(shape)}}`,
): ArgumentType => ({
  name,
  parse: (value, operation, path) =>
    isJsonObject(value) ? parseArguments(shape, value, operation, `${path}.`) : undefined,
});

/** A union of object types, discriminated by the `type` key. */
export const createTaggedUnionType = (shapes: Record<string, Arguments>): ArgumentType => ({
  name: Object.entries(shapes)
    .map(([type, shape]) => `{type: "${type}", ${formatSignature(shape)}}`)
    .join(' | '),
  parse(value, operation, path) {
    const shape = Object.entries(shapes).find(([type]) => isJsonObject(value) && value.type === type)?.[1];
    return shape && createObjectType({ type: { type: stringType }, ...shape }).parse(value, operation, path);
  },
});

export function formatSignature(shape: Arguments): string {
  const parts = Object.entries(shape).map(
    ([name, { type, required }]) => `${name}${required ? '' : '?'}: ${type.name}`,
  );
  return parts.join(', ');
}

export const listAcceptedNames = (name: string, { key = name, aliases = [] }: Argument): string[] => [
  name,
  ...aliases,
  key,
];

function parseValue(type: ArgumentType, value: unknown, operation: string, path: string): unknown {
  const parsed = type.parse(value, operation, path);
  if (parsed !== undefined) return parsed;
  const actual = JSON.stringify(value)?.slice(0, 80) ?? 'nothing';
  throw createArgumentError(
    operation,
    `Invalid ${operation} argument ${path}: expected ${type.name}, got ${actual}.`,
  );
}

/** Validates `rawArgs` against `shape`, and returns the values under claw's keys. Values are not coerced. */
export function parseArguments(
  shape: Arguments,
  rawArgs: JsonObject,
  operation: string,
  prefix = '',
): JsonObject {
  const acceptedNames = Object.entries(shape).flatMap(([name, argument]) =>
    listAcceptedNames(name, argument),
  );
  const unknownNames = Object.keys(rawArgs).filter((name) => !acceptedNames.includes(name));
  if (unknownNames.length > 0) {
    const names = unknownNames.map((name) => prefix + name).join(', ');
    const accepted = Object.keys(shape).join(', ') || 'none';
    throw createArgumentError(
      operation,
      `Unsupported ${operation} argument(s): ${names}. Accepted: ${accepted}.`,
    );
  }
  const values: JsonObject = {};
  for (const [name, argument] of Object.entries(shape)) {
    // Models pass null for an omitted argument.
    const value = listAcceptedNames(name, argument)
      .map((acceptedName) => rawArgs[acceptedName])
      .find((candidate) => candidate !== undefined && candidate !== null);
    if (value === undefined && !argument.required) continue;
    values[argument.key ?? name] = parseValue(argument.type, value, operation, prefix + name);
  }
  return values;
}
