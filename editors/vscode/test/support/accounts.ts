// Stand-ins on loopback for ChatGPT and for an MCP server, each behind OAuth.

import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

const [CLIENT, TOKEN] = ["test-client", "dummy-access-token"];
const keys = generateKeyPairSync("rsa", { modulusLength: 2048 });
const encoded = (value: object) => Buffer.from(JSON.stringify(value)).toString("base64url");

export class Accounts {
  url = "";
  /** Where the latest page of consent leads. */
  end = "";
  /** While it is set, the browser stays on that page, as if it were on another machine. */
  isFar = false;
  private asked = new URLSearchParams();
  private readonly server = createServer((request, response) => {
    text(request)
      .then((body) => this.answer(request, body, response))
      .catch(() => response.destroy());
  });

  /** Gives the settings that point `chatgpt` here. */
  async start(): Promise<string> {
    // code-server rewrites links to 127.0.0.1, as it would not those to a real service.
    await once(this.server.listen(0, "127.0.0.2"), "listening");
    this.url = `http://127.0.0.2:${(this.server.address() as AddressInfo).port}`;
    return `[providers.chatgpt]\nauth_url = "${this.url}"\nbase_url = "${this.url}/v1"\n`;
  }

  stop(): void {
    this.server.close().closeAllConnections();
  }

  private answer(request: IncomingMessage, body: string, response: ServerResponse): void {
    const { pathname, searchParams } = new URL(request.url ?? "", this.url);
    const json = (value: object) =>
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(value));
    const open = this.documents()[pathname];
    if (open) {
      json(open);
    } else if (pathname === "/api/accounts/authorize") {
      this.asked = searchParams;
      const back = { code: "code", state: searchParams.get("state") ?? "", client_id: CLIENT };
      this.end = `${searchParams.get("redirect_uri") ?? ""}?${String(new URLSearchParams(back))}`;
      response.writeHead(this.isFar ? 200 : 302, { location: this.end }).end();
    } else if (request.headers.authorization !== `Bearer ${TOKEN}`) {
      const challenge = `Bearer resource_metadata="${this.url}/resource"`;
      response.writeHead(401, { "www-authenticate": challenge }).end();
    } else if (pathname === "/v1/models") {
      json({ models: [{ slug: "gpt-plan", visibility: "list" }] });
    } else if (pathname === "/v1/responses") {
      const item = { type: "message", content: [{ type: "output_text", text: "On the plan." }] };
      const whole = { output: [item], usage: { input_tokens: 9, output_tokens: 3 } };
      const events = [
        { type: "response.output_item.done", item },
        { type: "response.completed", response: whole },
      ];
      response.end(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
    } else if (request.method === "POST") {
      const { id, method } = JSON.parse(body) as { id?: number; method: string };
      const result = MCP[method];
      const outcome = result ? { result } : { error: { code: -32601, message: "unknown" } };
      if (id === undefined) response.writeHead(202).end();
      else json({ jsonrpc: "2.0", id, ...outcome });
    } else {
      response.writeHead(405).end();
    }
  }

  /** What is given to anyone. */
  private documents(): Record<string, object> {
    const { url, asked } = this;
    const claims = { iss: url, aud: CLIENT, nonce: asked.get("nonce"), exp: 99_999_999_999 };
    const signed = `${encoded({ alg: "RS256" })}.${encoded(claims)}`;
    const signature = sign("sha256", Buffer.from(signed), keys.privateKey).toString("base64url");
    return {
      "/resource": { resource: `${url}/mcp`, authorization_servers: [url] },
      "/.well-known/oauth-authorization-server": {
        issuer: url,
        authorization_endpoint: `${url}/api/accounts/authorize`,
        token_endpoint: `${url}/api/accounts/oauth/token`,
        registration_endpoint: `${url}/register`,
        response_types_supported: ["code"],
        code_challenge_methods_supported: ["S256"],
      },
      "/.well-known/jwks.json": { keys: [keys.publicKey.export({ format: "jwk" })] },
      "/register": { client_id: CLIENT, redirect_uris: [] },
      "/api/accounts/oauth/revoke": {},
      "/api/accounts/oauth/token": {
        access_token: TOKEN,
        refresh_token: "dummy-refresh-token",
        token_type: "Bearer",
        expires_in: 3600,
        scope: asked.get("scope") ?? "",
        id_token: `${signed}.${signature}`,
      },
    };
  }
}

const MCP: Record<string, object> = {
  initialize: {
    protocolVersion: "2025-06-18",
    capabilities: { tools: {} },
    serverInfo: { name: "notes", version: "1" },
  },
  "tools/list": { tools: [{ name: "look", inputSchema: { type: "object" } }] },
};
