import type { SelfTestEnvironment } from '../environment.js';
import { checkApproval } from './approval.js';
import { checkHomeGuard } from './home-guard.js';
import { checkPlanMode } from './plan-mode.js';
import { checkFork, checkResume } from './stored-sessions.js';
import { checkStreaming } from './streaming.js';
import { checkSystemPrompt } from './system-prompt.js';
import { checkUndo } from './undo.js';

export interface SelfTestCheck {
  name: string;
  /** The check is skipped on an older dsh. Advertised capabilities never skip it: a broken dsh may lack them too. */
  minimumDshVersion?: string;
  /** Resolves with what it has observed, or rejects. The second line of an error's message, if any, is the remedy. */
  run(environment: SelfTestEnvironment): Promise<string>;
}

/** In the order of execution. */
export const SELF_TEST_CHECKS: readonly SelfTestCheck[] = [
  { name: 'streaming', run: checkStreaming },
  { name: 'approval', run: checkApproval },
  { name: 'plan mode', run: checkPlanMode },
  { name: '~/.hnx guard', run: checkHomeGuard },
  { name: 'system prompt', run: checkSystemPrompt },
  { name: 'fork', minimumDshVersion: '0.1.5', run: checkFork },
  { name: 'undo', run: checkUndo },
  { name: 'resume', minimumDshVersion: '0.1.5', run: checkResume },
];
