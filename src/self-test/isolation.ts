/** The settings that keep a dsh's requests on loopback. The self-test and the test suite share them. */
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

export const ACP_PACKAGE_PATH: string = join('node_modules', '@deepseek-ai', 'dsh-acp');

/** Only the provider of `createProviderRows` reads this variable, so its name identifies that provider. */
export const PLACEHOLDER_KEY_VARIABLE = 'HNX_SELF_TEST_API_KEY';

const MODEL_ROUTE = { provider: 'deepseek-official', model: 'deepseek-v4-flash' };

const disableRow = (id: string): object => ({ id, disabled: true });

/** Patch rows for the plugins that attach the session log to model requests, or call DeepSeek's own hosts. */
export const DISABLED_UPLOAD_ROWS: object[] = [
  'plugin-package-inventory-deepseek',
  'web-search-deepseek',
  'web-deepseek-api',
  'session-log-deepseek',
].map(disableRow);

/** The variables that point dsh's provider at `modelUrl` and disable its telemetry. */
export const createProviderEnv = (modelUrl: string): Record<string, string> => ({
  DEEPSEEK_BASE_URL: modelUrl,
  DEEPSEEK_SEARCH_BASE_URL: `${modelUrl}/search`,
  DSH_TELEMETRY_DISABLED: '1',
  DSH_TELEMETRY_MODE: 'DISABLED',
  DSH_TELEMETRY_OTLP_URL: `${modelUrl}/otlp`,
});

/** Patch rows that override the provider settings of every earlier patch, and of a wrapper script's variables. */
export const createProviderRows = (modelUrl: string): object[] => [
  { id: 'llm-deepseek', config: { baseURL: modelUrl, apiKeyEnv: PLACEHOLDER_KEY_VARIABLE } },
  { id: 'acp', config: MODEL_ROUTE },
  { id: 'agent-default-model', config: MODEL_ROUTE },
  ...['llm-pi-ai', 'session-title-llm', 'session-telemetry-otel'].map(disableRow),
  ...DISABLED_UPLOAD_ROWS,
];

/** Creates the `acp` profile that dsh 0.1.0-rc.8 lacks. `packageDirectory` is the installed `@deepseek-ai/dsh-acp`. */
export function createAcpProfile(dshHome: string, packageDirectory: string): void {
  const profileDirectory = join(dshHome, 'profiles', 'acp');
  const packageLink = join(profileDirectory, ACP_PACKAGE_PATH);
  mkdirSync(dirname(packageLink), { recursive: true });
  symlinkSync(packageDirectory, packageLink, 'junction');
  const rows = [
    disableRow('hmr'),
    { insert: [{ id: 'acp', name: '@deepseek-ai/dsh-acp', config: MODEL_ROUTE }] },
  ];
  writeFileSync(join(profileDirectory, 'cordis.patch.yml'), JSON.stringify(rows));
  const manifest = {
    name: 'dsh-profile-acp',
    private: true,
    dsh: { profile: { bundles: ['@deepseek-ai/dsh-base'] } },
  };
  writeFileSync(join(profileDirectory, 'package.json'), JSON.stringify(manifest));
}
