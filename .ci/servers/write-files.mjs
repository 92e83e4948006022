// The official TypeScript client, for the tests: node write-files.mjs URL PATH...
// It lists the tools at URL, and tries write_file on each PATH.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, ...paths] = process.argv.slice(2);
const transport = new StreamableHTTPClientTransport(new URL(url));
const client = new Client({ name: "write-files", version: "1" });
await client.connect(transport);

console.log(`${(await client.listTools()).tools.length} tools`);
for (const path of paths) {
  const result = await client.callTool({ name: "write_file", arguments: { path, content: "x" } });
  console.log(`${result.isError ? "refused" : "ok"}: ${result.content[0].text}`);
}
await transport.terminateSession();
await client.close();
