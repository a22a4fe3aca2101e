import { tryOrUndefined } from '../os/try.js';
import type { Context, Services } from './dsh.js';

type MethodWrapper<Service, Method> = Method extends (...args: infer Args) => infer Result
  ? (service: Service, original: Method, ...args: Args) => Result
  : never;

/**
 * Wraps method `key` of service `name` for all callers, where dsh has no hook. Does nothing if dsh lacks the service or
 * the method.
 */
export function overrideMethod<Name extends keyof Services, Key extends keyof Services[Name]>(
  ctx: Context,
  name: Name,
  key: Key,
  wrapper: MethodWrapper<Services[Name], Services[Name][Key]>,
): void {
  ctx.inject([name], (scope) =>
    tryOrUndefined(() => {
      // Each caller gets its own proxy of the service, so only the prototype is shared.
      const prototype = Object.getPrototypeOf(scope.get(name));
      const original = prototype[key];
      if (typeof original !== 'function') return;
      prototype[key] = function (...args: unknown[]) {
        return wrapper(this, original, ...args);
      };
      scope.effect(() => () => {
        prototype[key] = original;
      });
    }),
  );
}
