import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import inputs from '../../skills/skill-inputs.json' with { type: 'json' };
import { logWarning } from './errors.js';

const PROVIDER = 'claw-kit';
// dsh's rank for bundled skills. A user or project skill with the same name takes precedence.
const BUNDLED_RANK = 600;

async function readSkill(root: string, name: string) {
  const directory = join(root, name);
  const text = await readFile(join(directory, 'SKILL.md'), 'utf8');
  const [, header = '', content = ''] = /^\uFEFF?---\r?\n(.*?)\r?\n---\r?\n(.*)$/s.exec(text) ?? [];
  const { description } = (parse(header) ?? {}) as { description?: string };
  if (!description) throw new Error('the front matter of SKILL.md has no description');
  return {
    name,
    description,
    content: content.trim(),
    invocation: { modelInvocable: true, userInvocable: true },
    source: 'bundled',
    provider: PROVIDER,
    resourceBase: { kind: 'directory', path: directory },
  };
}

/** Creates the provider of the skills that `skill-inputs.json` lists. `root` contains one directory per skill. */
export function createSkillProvider(root: string) {
  const loadSkill = ({ name }: { name: string }) =>
    readSkill(root, name).catch((error: unknown) => void logWarning(`skipping the skill ${name}`, error));
  return {
    name: PROVIDER,
    get: loadSkill,
    async list() {
      const skills = await Promise.all(inputs.skills.map((name) => loadSkill({ name })));
      return skills
        .filter((skill) => skill !== undefined)
        .map(({ content: _, ...summary }) => ({ ...summary, rank: BUNDLED_RANK, locator: summary.name }));
    },
  };
}
