/** Workarounds for the rendering of specific ACP clients, mainly Zed. */
import type { InitializeRequest } from '@agentclientprotocol/sdk';
import type { ConfigOption } from '../session/api.js';
import type { JsonObject, RpcErrorBody } from '../transport/json-rpc.js';

/** Zed drops `available_commands_update` until its thread view exists, and sends no message when the view is ready. */
const ZED_COMMAND_RESEND_DELAYS_MS = [300, 1000, 3000, 10_000];

const CHOICE_PREFIXES: Record<string, string> = {
  reasoning_effort: 'Effort',
  permission_preset: 'Access',
  plan_mode: 'Plan',
};

/** Matches emphasis, code, links, tags, entities, smart punctuation and block markers. `_` inside a word is literal. */
const MARKDOWN_SYNTAX =
  /[\\`*~[\]<&$"']|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|(?<=-)-|(?<=\.)\.|^[-+#>]|(?<=^\d{1,9})[.)](?= )/gu;

/** Prefixes each choice with its option's label, because an editor's dropdown shows only the selected choice. */
export function prefixChoiceNames(options: ConfigOption[] | undefined): ConfigOption[] | undefined {
  return options?.map((option) => {
    if (!Object.hasOwn(CHOICE_PREFIXES, option.id)) return option;
    const prefixedChoices = option.options.map((choice) => ({
      ...choice,
      name: `${CHOICE_PREFIXES[option.id]}: ${choice.name}`,
    }));
    return { ...option, options: prefixedChoices };
  });
}

/** Client-specific behaviour, selected by the `clientInfo` of `initialize`. */
export class AcpClientProfile {
  readonly #isZed: boolean;
  /** Zed versions after 0.226 escape the title of an `edit` call themselves. */
  readonly #isEditTitleMarkdown: boolean;

  constructor(info?: InitializeRequest['clientInfo']) {
    this.#isZed = info?.name === 'zed';
    this.#isEditTitleMarkdown = Number(/^0\.(\d+)\./.exec(String(info?.version))?.[1]) <= 226;
  }

  /** The delays, from the opening of a session, after which the available commands are sent again. */
  get commandResendDelaysMs(): number[] {
    return this.#isZed ? ZED_COMMAND_RESEND_DELAYS_MS : [];
  }

  /** Zed renders `title` as Markdown unless `kind` is `execute`. Other clients would display the backslashes. */
  escapeTitle<ToolCallFields extends JsonObject>(toolCall: ToolCallFields): ToolCallFields {
    const { title, kind } = toolCall;
    const isMarkdown = kind === 'edit' ? this.#isEditTitleMarkdown : kind !== 'execute';
    return this.#isZed && isMarkdown && typeof title === 'string'
      ? { ...toolCall, title: title.replace(MARKDOWN_SYNTAX, '\\$&') }
      : toolCall;
  }

  /** Omits `data` if it only repeats `message`, and always for Zed, which displays it as raw JSON. */
  formatError({ data, ...error }: RpcErrorBody): RpcErrorBody {
    const { details = data, ...rest } = (typeof data === 'object' && data ? data : {}) as JsonObject;
    const isDataRedundant =
      typeof details === 'string' && error.message.includes(details) && !Object.keys(rest).length;
    return isDataRedundant || this.#isZed ? error : { ...error, data };
  }
}
