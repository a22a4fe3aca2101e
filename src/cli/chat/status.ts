/** Formats the status line and the output of `/status`. */

import truncate from 'cli-truncate';
import type { SessionEvent, Usage } from '../../mapper/events.js';
import { addUsage } from '../../mapper/usage.js';
import type { PromptSettings, Session } from '../../session/api.js';
import { listOptionChoices, OPTION_IDS } from '../../session/settings/choices.js';
import { abbreviateHome } from '../sessions/format.js';
import type { Display } from '../terminal/display.js';
import { getWidth } from '../terminal/layout.js';
import { toSingleLine } from '../terminal/text.js';
import { formatTokenTotals } from '../terminal/throughput-timer.js';

const SEPARATOR = ' · ';
const MIN_DIRECTORY_COLUMNS = 8;

export interface ChatStatus {
  session: Pick<Session, 'id' | 'cwd' | 'state'>;
  /** The settings of this client's next prompt. */
  settings: PromptSettings;
  contextUsage: { used: number; size: number } | undefined;
}

/** Returns the short name of the selected model or effort. */
function getSettingLabel({ session, settings }: ChatStatus, setting: 'model' | 'effort'): string | undefined {
  const value = settings[setting];
  const choice = listOptionChoices(session.state, OPTION_IDS[setting]).find(({ names }) =>
    names.some((name) => name.toLowerCase() === value?.toLowerCase()),
  );
  return choice?.names[0] ?? value;
}

const formatContextPercent = ({ contextUsage }: ChatStatus): string | undefined =>
  contextUsage?.size ? `${Math.round((100 * contextUsage.used) / contextUsage.size)}%` : undefined;

/** The start of the directory is truncated first if the line exceeds `columns`. */
export function formatStatusLine({ applyStyle }: Display, status: ChatStatus, columns: number): string {
  const model = toSingleLine(getSettingLabel(status, 'model') ?? '');
  const mode = toSingleLine(status.settings.mode ?? '').toLowerCase();
  const percent = formatContextPercent(status);
  const context = percent ? `${percent} context used` : '';
  const usedColumns = getWidth(`  ${[model, mode, context, ' '].filter(Boolean).join(SEPARATOR)}`);
  const directory = truncate(
    toSingleLine(abbreviateHome(status.session.cwd)),
    Math.max(MIN_DIRECTORY_COLUMNS, columns - usedColumns),
    { position: 'start' },
  );
  const fields = [
    applyStyle('dim', model),
    applyStyle(mode === 'danger-full-access' ? 'red' : 'cyan', mode),
    applyStyle('dim', directory),
    applyStyle('dim', context),
  ];
  return `  ${fields.filter(Boolean).join(applyStyle('dim', SEPARATOR))}`;
}

/** `events` is the conversation so far. Unknown fields are omitted. */
export function formatStatus({ applyStyle }: Display, status: ChatStatus, events: SessionEvent[]): string[] {
  const { session, settings, contextUsage } = status;
  const { state } = session;
  const usage = events.reduce<Usage | undefined>(addUsage, undefined);
  const fields = {
    Session: session.id,
    Title: events.findLast((event) => event.type === 'title')?.title,
    Directory: session.cwd,
    Model: getSettingLabel(status, 'model'),
    Effort: getSettingLabel(status, 'effort'),
    Mode: settings.mode,
    Context:
      contextUsage?.size &&
      `${contextUsage.used.toLocaleString('en')} of ${contextUsage.size.toLocaleString('en')} tokens (${formatContextPercent(status)})`,
    Usage: usage && formatTokenTotals(usage),
    MCP: state.mcpServers?.map((server) => `${server.name} (${server.state})`).join(', '),
    State: `${state.status}${state.detached ? ', detached' : ''}`,
    Clients: String(state.clients),
    Source: state.source,
  };
  return Object.entries(fields).flatMap(([label, value]) =>
    value ? `${applyStyle('dim', label.padEnd(10))} ${toSingleLine(value)}` : [],
  );
}
