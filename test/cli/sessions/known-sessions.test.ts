import { describe, expect, it } from 'vitest';
import { findSession } from '../../../src/cli/sessions/known-sessions.js';

describe('findSession', () => {
  it('accepts a full id or a unique prefix', () => {
    const sessions = ['ab', 'abc', 'xyz'].map((sessionId) => ({ sessionId }));
    expect(findSession(sessions, 'ab')?.sessionId).toBe('ab');
    expect(findSession(sessions, 'x')?.sessionId).toBe('xyz');
    expect(findSession(sessions, 'q')).toBeUndefined();
    expect(() => findSession(sessions, 'a')).toThrow('2 session ids start with "a"');
  });
});
