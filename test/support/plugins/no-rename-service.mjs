// A dsh whose title service has no `rename` method.
export const inject = ['sessionTitle'];

export function apply(ctx) {
  Object.getPrototypeOf(ctx.sessionTitle).rename = undefined;
}
