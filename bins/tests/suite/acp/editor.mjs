// An editor on the official SDK, which does all that it is asked. It has the agent take one turn, and
// prints what happened as JSON.
// Usage: node editor.mjs MCP_SERVERS PROMPT PROGRAM ARGS...
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk/unstable";

const [servers, text, program, ...args] = process.argv.slice(2);
const agent = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
const exit = once(agent, "exit");
const seen = { asked: [] };

const editor = acp.client({ name: "test" });
const handlers = {
  "fs/read_text_file": ({ path }) => ({ content: readFileSync(path, "utf8") }),
  "fs/write_text_file": ({ path, content }) => writeFileSync(path, content) ?? {},
  "terminal/create": ({ command, args }) => execFileSync(command, args) && { terminalId: "1" },
  "mcp/message": () => ({ result: {} }),
  "elicitation/create": () => ({ action: "decline" }),
  "session/request_permission": () => ({ outcome: { outcome: "selected", optionId: "yes" } }),
};
const recorded = (method, handler) => ({ params }) => {
  seen.asked.push([method, params.mode].join(" ").trim());
  return handler(params);
};
for (const [method, handler] of Object.entries(handlers)) {
  editor.onRequest(method, recorded(method, handler));
}
editor.onRequest("_editor/run", (params) => params, recorded("_editor/run", () => ({})));
const said = new Promise((resolve) => editor.onNotification("session/update", ({ params }) => resolve(params.update.content.text)));

const stream = acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout));
await editor.connectWith(stream, async (context) => {
  const clientCapabilities = {
    fs: { readTextFile: true, writeTextFile: true },
    terminal: true,
    auth: { terminal: true },
    elicitation: { form: {}, url: {} },
    _meta: { "terminal-auth": true },
  };
  seen.initialized = await context.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities });
  const setup = { cwd: process.cwd(), mcpServers: JSON.parse(servers) };
  const { sessionId } = await context.request("session/new", setup);
  for (const method of ["session/load", "session/resume", "session/fork"]) {
    await context.request(method, { sessionId, ...setup });
  }
  seen.turn = await context.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
  seen.agent = JSON.parse(await said);
});
agent.stdin.end();
[seen.status] = await exit;
console.log(JSON.stringify(seen));
