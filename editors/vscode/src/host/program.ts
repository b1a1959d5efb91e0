// The `deputize acp` process, and the protocol's connection to it.

import { type ChildProcess, spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import * as vscode from "vscode";
import type { Status } from "../shared/state.ts";
import { confirmInstall, consent } from "./consent.ts";

const LAST_WORDS = 1000;
const PATIENCE_MS = 5000;

export interface Listener {
  update(notification: acp.SessionNotification): void;
  ask(
    request: acp.RequestPermissionRequest,
    withdrawn: AbortSignal,
  ): Promise<acp.RequestPermissionResponse>;
}

export class Program {
  /** Says why the process ended, or could not start. */
  readonly ended: Promise<string>;
  private readonly child: ChildProcess;
  private readonly connection: acp.ClientConnection;
  private readonly greeted: Promise<void>;

  constructor(
    readonly cwd: string,
    listener: Listener,
    log: vscode.OutputChannel,
  ) {
    const settings = vscode.workspace.getConfiguration("deputize");
    const path = settings.get<string>("path") || "deputize";
    const child = spawn(path, ["acp", ...settings.get<string[]>("arguments", [])], { cwd });
    this.child = child;

    let said = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      log.append(text);
      said = (said + text).slice(-LAST_WORDS);
    });
    this.ended = new Promise((resolve) => {
      child.on("error", (error: NodeJS.ErrnoException) => {
        const cause = error.code === "ENOENT" ? "was not found" : `cannot run (${error.message})`;
        resolve(`The program "${path}" ${cause}. Install deputize, or set deputize.path.`);
      });
      child.on("close", (code, signal) => {
        const how = signal ?? `exit code ${String(code)}`;
        resolve(`deputize stopped (${how}). Restart it to go on where it was.\n${said}`.trim());
      });
    });

    this.connection = acp
      .client({ name: "deputize-vscode" })
      .onNotification("session/update", ({ params }) => listener.update(params))
      .onRequest("session/request_permission", ({ params, signal }) => listener.ask(params, signal))
      .onRequest("_deputize/consent", asSent<{ url: string }>, ({ params, signal }) =>
        consent(params.url, signal),
      )
      .onRequest(
        "_deputize/confirmInstall",
        asSent<{ plugins: { id: string; preview: string }[] }>,
        ({ params }) => confirmInstall(params.plugins),
      )
      .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
    // A process that nobody listens to must not go on working.
    this.connection.signal.addEventListener("abort", () => void this.stop());
    this.greeted = this.greet();
    // Each request reports the failure.
    this.greeted.catch(() => undefined);
  }

  get isConnected(): boolean {
    return !this.connection.signal.aborted;
  }

  /** Makes requests. If the process has gone, the error says why. */
  async call<T>(work: (agent: acp.ClientContext) => Promise<T>): Promise<T> {
    try {
      await this.greeted;
      return await work(this.connection.agent);
    } catch (error) {
      throw this.isConnected ? error : new Error(await this.ended);
    }
  }

  /** One of the `_deputize/…` requests about the folder. */
  ask<T>(method: string, params: object = {}): Promise<T> {
    const all = { cwd: this.cwd, ...params };
    return this.call((agent) => agent.request<T>(`_deputize/${method}`, all));
  }

  /** With its input closed, the program stores its runs so that they can be carried on. */
  async stop(): Promise<void> {
    this.child.stdin?.destroy();
    const timer = setTimeout(() => this.child.kill("SIGKILL"), PATIENCE_MS);
    await this.ended;
    clearTimeout(timer);
  }

  private async greet(): Promise<void> {
    await this.connection.agent.request("initialize", {
      protocolVersion: acp.PROTOCOL_VERSION,
      clientCapabilities: { _meta: { deputize: { tree: true } } },
    });
  }
}

// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters
const asSent = <T>(params: unknown) => params as T;

export function modelIn(options?: acp.SessionConfigOption[] | null): Status["model"] {
  const option = options?.find(({ category }) => category === "model");
  if (option?.type !== "select") return undefined;
  const offered = option.options.flatMap((it) => ("group" in it ? it.options : it));
  return { current: option.currentValue, offered };
}

/** Our part of a `_meta` field. */
export const detailsOf = (message: { _meta?: Record<string, unknown> | null }): object =>
  message._meta?.deputize ?? {};

const INVALID_PARAMS = -32602;

/** Whether the program refused a request before it did anything. */
export const isRefusal = (error: unknown) =>
  error instanceof acp.RequestError && error.code === INVALID_PARAMS;
