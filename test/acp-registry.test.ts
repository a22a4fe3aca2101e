import { expect, it } from 'vitest';
import agent from '../acp-registry/hnx-tap/agent.json' with { type: 'json' };
import manifest from '../package.json' with { type: 'json' };

it("the entry for ACP's registry names this release", () => {
  const { name, version, license } = manifest;
  expect(agent).toMatchObject({
    version,
    license,
    license_url: `https://unpkg.com/${name}/LICENSE`,
    distribution: { npx: { package: `${name}@${version}` } },
  });
});
