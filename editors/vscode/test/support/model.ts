// A scripted model, which speaks Anthropic's streaming protocol on loopback.

import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export interface Request {
  /** The latest prompt, brief or message, with all that came in the same turn. */
  task: string;
  /** How many answers the model has given since. */
  turn: number;
  model: string;
  body: string;
}

/** Text, a tool call, or a promise that holds the rest of the stream back. */
export type Part = string | { name: string; input: object } | Promise<unknown>;

interface Message {
  role: string;
  content: string | { type: string; text?: string }[];
}

export const call = (name: string, input: object) => ({ name, input });

export const delegate = (subagent_type: string, description: string, more: object = {}) =>
  call("Agent", { subagent_type, description, prompt: description, ...more });

/** A promise that the test settles. */
export function gate() {
  const controller = new AbortController();
  return Object.assign(once(controller.signal, "abort"), { open: () => controller.abort() });
}

export class Model {
  readonly requests: Request[] = [];
  /** By a phrase in the task or the model's name, the answer for each turn. The first phrase that is found wins. */
  script: Record<string, Part[][]> = {};
  /** The key of the latest request. */
  key: unknown;
  /** While it is set, every request is told to come back after so many seconds. */
  retryAfter?: number;
  private serial = 0;
  private readonly server = createServer((request, response) => {
    // A key is tested by listing the models.
    if (request.method === "GET") return void response.end('{"data":[]}');
    this.key = request.headers["x-api-key"];
    text(request)
      .then((body) => this.answer(body, response))
      .catch(() => response.destroy());
  });

  async start(): Promise<string> {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  stop(): void {
    this.server.close().closeAllConnections();
  }

  private async answer(body: string, response: ServerResponse): Promise<void> {
    const request = read(body);
    this.requests.push(request);
    if (this.retryAfter) {
      const error = { type: "rate_limit_error", message: "Rate limit reached" };
      response
        .writeHead(429, { "retry-after": String(this.retryAfter) })
        .end(JSON.stringify({ error }));
      return;
    }
    const words = `${request.task} ${request.model}`;
    const turns = Object.entries(this.script).find(([phrase]) => words.includes(phrase));
    const parts = turns?.[1][request.turn];
    if (!parts) {
      const message = `nothing is scripted for ${JSON.stringify(request.task)}`;
      response.writeHead(400).end(JSON.stringify({ error: { message } }));
      return;
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    const emit = (type: string, fields: object = {}) =>
      response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
    const usage = { input_tokens: Math.round(body.length / 4), output_tokens: 0 };
    emit("message_start", { message: { role: "assistant", content: [], usage } });
    let [index, stop_reason] = [0, "end_turn"];
    const block = (content_block: object, delta: object) => {
      emit("content_block_start", { index, content_block });
      emit("content_block_delta", { index, delta });
      emit("content_block_stop", { index: index++ });
    };
    for (const part of parts) {
      if (part instanceof Promise) {
        await part;
      } else if (typeof part === "string") {
        block({ type: "text", text: "" }, { type: "text_delta", text: part });
      } else {
        const start = { type: "tool_use", id: `call_${++this.serial}`, name: part.name, input: {} };
        block(start, { type: "input_json_delta", partial_json: JSON.stringify(part.input) });
        stop_reason = "tool_use";
      }
    }
    emit("message_delta", { delta: { stop_reason }, usage: { output_tokens: 60 } });
    emit("message_stop");
    response.end();
  }
}

function read(body: string): Request {
  const { messages, model } = JSON.parse(body) as { messages: Message[]; model: string };
  const words = ({ content }: Message) =>
    typeof content === "string" ? content : content.map((block) => block.text ?? "").join("");
  const place = messages.findLastIndex((it) => it.role === "user" && words(it) !== "");
  const [task, ...since] = messages.slice(place);
  const turn = since.filter((it) => it.role === "assistant").length;
  return { task: task ? words(task) : "", turn, model, body };
}
