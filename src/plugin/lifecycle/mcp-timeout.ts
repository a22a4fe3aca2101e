import { tryOrUndefined } from '../../os/try.js';
import { encodeErrorCode } from '../../transport/error-codes.js';
import type { Context } from '../dsh.js';

const DEFAULT_TIMEOUT_MS = 15_000;

/** The part of a cordis plugin instance that this module uses. */
interface Fiber {
  /** `null` after disposal. */
  uid: number | null;
  runtime?: { name?: string } | null;
  config?: { serverName?: string; failOnStartupError?: boolean };
  /** The row of dsh's settings that this instance, or an ancestor of it, comes from. */
  entry?: { fiber?: { uid: number | null } };
  /** Settles when the plugin has started. */
  await(): Promise<unknown>;
  dispose(): unknown;
}

interface FiberEvents {
  on(name: 'internal/plugin', listener: (fiber: Fiber) => void, options: { global: true }): unknown;
}

/** True for a server from an ACP request, and false for one from dsh's own settings. */
const isClientServer = (fiber: Fiber): boolean =>
  fiber.config?.failOnStartupError === true && fiber.entry?.fiber?.uid !== fiber.uid;

function addStartupTimeout(fiber: Fiber, timeoutMs: number): void {
  const waitForStartup = fiber.await.bind(fiber);
  fiber.await = () =>
    new Promise((resolve, reject) => {
      const abortStartup = (): void => {
        if (!isClientServer(fiber)) return;
        // The prefix identifies the server, as in dsh's own MCP errors.
        reject(
          new Error(`mcp-client(${fiber.config?.serverName}): ${encodeErrorCode('MCP_TIMEOUT', timeoutMs)}`),
        );
        Promise.resolve(fiber.dispose()).catch(() => {});
      };
      const timer = setTimeout(() => tryOrUndefined(abortStartup), timeoutMs).unref();
      void waitForStartup()
        .then(resolve, reject)
        .finally(() => clearTimeout(timer));
    });
}

/**
 * Fails the start of a client's MCP server after 15 s. dsh waits two minutes, and ACP has no field for a timeout.
 * Tests shorten it with `HNX_TEST_MCP_TIMEOUT_MS`.
 */
export function limitMcpStartup(ctx: Context): void {
  const timeoutMs = Number(process.env.HNX_TEST_MCP_TIMEOUT_MS) || DEFAULT_TIMEOUT_MS;
  const handleFiber = (fiber: Fiber): void => {
    if (fiber.uid !== null && fiber.runtime?.name === 'mcp-client') addStartupTimeout(fiber, timeoutMs);
  };
  (ctx as unknown as FiberEvents).on('internal/plugin', (fiber) => tryOrUndefined(() => handleFiber(fiber)), {
    global: true,
  });
}
