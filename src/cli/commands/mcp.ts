import { resolve } from 'node:path';
import { readProjectMcpFile } from '../../config/project-file.js';
import { formatProjectFile, promptForDecision } from '../conversation/mcp-approval.js';
import { runConversation } from '../conversation/run-conversation.js';
import { EXIT, UsageError } from '../exit.js';
import { hasTerminal } from '../terminal/input-reader.js';
import { toSingleLine } from '../terminal/text.js';

/** `hnx-tap mcp <action>`. Without a terminal, `approve` requires the hash of the content that the user has read. */
export function runMcpCommand(
  action: 'approve' | 'reject',
  { cwd = '.', sha256 }: { cwd?: string; sha256?: string },
): Promise<number> {
  return runConversation({}, async (conversation) => {
    const { screen } = conversation;
    const file = readProjectMcpFile(resolve(cwd), process.env);
    if (!file) throw new UsageError(`${resolve(cwd)} has no .mcp.json. Check the directory, or pass --cwd.`);
    if (sha256 !== undefined && sha256.toLowerCase() !== file.sha256)
      throw new UsageError(`${file.path} does not have the hash of --sha256. Omit it to review the file.`);
    if (action === 'reject' || sha256 !== undefined)
      file.storeDecision(action === 'reject' ? 'rejected' : 'approved');
    else if (hasTerminal()) {
      if ((await promptForDecision(conversation, file)) !== 'approved') return EXIT.failed;
    } else if (file.status !== 'approved') {
      screen.printLines([
        ...formatProjectFile(screen.display, file),
        `No terminal is available to confirm. To approve this content, repeat the command with --sha256 ${file.sha256}`,
      ]);
      return EXIT.inputRequired;
    }
    const outcome = action === 'approve' ? 'Approved' : 'Rejected';
    screen.writeStdout(
      `${outcome} ${toSingleLine(file.path)} until it changes. Live sessions keep their servers.\n`,
    );
    return EXIT.ok;
  });
}
