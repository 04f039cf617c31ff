// Starts an agent as a launcher does, and waits for the end of one prompt.
//
//     node launch_agent.mjs claude-sdk|codex-sdk|acp EXECUTABLE DIRECTORY PROMPT
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const [launcher, executable, directory, prompt] = process.argv.slice(2);

async function claudeSdk() {
  const { query } = await import("@anthropic-ai/claude-agent-sdk");
  const options = {
    pathToClaudeCodeExecutable: executable,
    cwd: directory,
    canUseTool: async (_, updatedInput) => ({ behavior: "allow", updatedInput }),
  };
  for await (const message of query({ prompt, options })) {
    if (message.type === "result") console.log(message.result);
  }
}

async function codexSdk() {
  const { Codex } = await import("@openai/codex-sdk");
  const thread = new Codex({ codexPathOverride: executable }).startThread({
    workingDirectory: directory,
    sandboxMode: "danger-full-access",
  });
  console.log((await thread.run(prompt)).finalResponse);
}

// Plays the editor, which allows every call.
async function acp() {
  const adapter = spawn("node_modules/.bin/claude-agent-acp", {
    env: { ...process.env, CLAUDE_CODE_EXECUTABLE: executable },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const lines = createInterface({ input: adapter.stdout })[Symbol.asyncIterator]();
  const send = (message) => adapter.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");

  async function ask(method, params) {
    send({ id: method, method, params });
    for (;;) {
      const message = JSON.parse((await lines.next()).value);
      if (message.method === "session/request_permission") {
        const { optionId } = message.params.options.find(({ kind }) => kind === "allow_once");
        send({ id: message.id, result: { outcome: { outcome: "selected", optionId } } });
      } else if (message.id === method) {
        if (message.error) throw new Error(JSON.stringify(message.error));
        return message.result;
      }
    }
  }

  await ask("initialize", { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await ask("session/new", { cwd: directory, mcpServers: [] });
  await ask("session/prompt", { sessionId, prompt: [{ type: "text", text: prompt }] });
  adapter.stdin.end();
}

await { "claude-sdk": claudeSdk, "codex-sdk": codexSdk, acp }[launcher]();
