// A dsh that has the services for a fork, and rejects each one.
export const inject = ['agents'];

export function apply(ctx) {
  const prototype = Object.getPrototypeOf(ctx.agents);
  const { create } = prototype;
  const rejectFork = () => Promise.reject(new Error('forks are broken'));
  prototype.create = function (options) {
    return options.seed ? rejectFork() : create.call(this, options);
  };
  prototype.createFromData &&= (data) => data.close().then(rejectFork);
}
