/** Responds to every request immediately: the lower bound on the startup time of any agent that runs on Node. */
process.stdin.on('data', (line) => {
  const { id } = JSON.parse(String(line));
  process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', id, result: { sessionId: 'none' } })}\n`);
});
