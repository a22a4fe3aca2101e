import { expect, it } from 'vitest';
import { getNextMode } from '../../../src/cli/chat/mode-cycle.js';

const ids = ['read-only', 'workspace-write', 'danger-full-access', 'unknown-preset', 'plan'];
const modes = { currentModeId: 'plan', availableModes: ids.map((id) => ({ id, name: id })) };

it('never cycles into danger-full-access or an unknown preset', () => {
  expect(Object.fromEntries(ids.map((id) => [id, getNextMode(modes, id)]))).toEqual({
    'read-only': 'workspace-write',
    'workspace-write': 'plan',
    plan: 'read-only',
    'danger-full-access': 'read-only',
    'unknown-preset': 'read-only',
  });
});

it('has no next mode in a session without modes', () => {
  expect(getNextMode(undefined, undefined)).toBeUndefined();
});
