// The official client. It prints a line of JSON for each thing that it learns, and calls each line it reads.
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const { MCP_URL, MCP_TOKEN, MCP_MODE } = process.env;
const say = (said) => console.log(JSON.stringify(said));
const names = (tools) => tools.map((tool) => tool.name);

const onChanged = (error, tools) => say(error ? { error: String(error) } : { changed: names(tools) });
const client = new Client(
  { name: "test", version: "1" },
  { versionNegotiation: { mode: MCP_MODE }, listChanged: { tools: { onChanged } } },
);
const requestInit = { headers: { Authorization: `Bearer ${MCP_TOKEN}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(MCP_URL), { requestInit }));
say({ version: client.getNegotiatedProtocolVersion(), tools: names((await client.listTools()).tools) });

for await (const line of createInterface({ input: process.stdin })) {
  const { cancel, ...call } = JSON.parse(line);
  const [progress, stop] = [[], new AbortController()];
  const onprogress = ({ message }) => {
    progress.push(message);
    if (cancel) stop.abort();
  };
  try {
    const { structuredContent } = await client.callTool(call, { onprogress, signal: stop.signal });
    say({ result: structuredContent, progress });
  } catch (error) {
    say({ error: String(error), progress });
  }
}
await client.close();
