/** Allowlists of dsh's built-in tools. An unlisted tool is assumed to be able to write anywhere. */

const READING_TOOLS = new Set([
  ...['read', 'read_image', 'glob', 'grep', 'skill', 'web_search', 'web_fetch'],
  ...['list_mcp_resources', 'list_mcp_resource_templates', 'read_mcp_resource'],
  ...['todo_write', 'ask_user_question', 'exit_plan_mode', 'working_directory'],
  ...['get_goal', 'create_goal', 'update_goal', 'job_list', 'job_output', 'job_kill'],
  ...['list_agents', 'wait_agent', 'send_message', 'interrupt_agent'],
  ...['team_task_create', 'team_task_get', 'team_task_list', 'team_task_update'],
]);

const DELEGATING_TOOLS = new Set(['subagent', 'subagent_fork']);

/** True for a tool that changes no file in the workspace. */
export const isReadingTool = (name: string): boolean => READING_TOOLS.has(name);

/** True for a tool that changes files only through the tool calls of a subagent. */
export const isDelegatingTool = (name: string): boolean => DELEGATING_TOOLS.has(name);

/** True for a tool during which files can change. `job_output` waits for a job, which dsh 0.1 does not report. */
export const needsSnapshot = (name: string): boolean =>
  name === 'job_output' || !(isReadingTool(name) || isDelegatingTool(name));
