// Setting a model up, and trusting the project's own settings.

import * as vscode from "vscode";
import type { Session } from "./session.ts";

/** The program tests the key and saves it. The session then finds it, as after `deputize login`. */
export async function pasteKey(session: Session): Promise<void> {
  const key = await vscode.window.showInputBox({
    title: "Your API key",
    prompt: "It is tested, and kept in a file that only you can read. A subscription is not a key",
    password: true,
    ignoreFocusOut: true,
  });
  if (!key?.trim()) return;
  const providers = session.status.setup?.providers ?? [];
  const logIn = (provider?: string) =>
    vscode.window.withProgress(
      { location: vscode.ProgressLocation.Notification, title: "Testing the key" },
      () => session.program.ask<{ provider: string | null }>("login", { key, provider }),
    );
  if ((await logIn()).provider) return;
  const provider = await vscode.window.showQuickPick(providers, { title: "Whose key is it?" });
  if (provider) await logIn(provider);
}

/** Runs on a model that needs no key, by a flag in the user's settings. */
async function runOn(model: string): Promise<void> {
  const settings = vscode.workspace.getConfiguration("deputize");
  const flags = [...settings.get<string[]>("arguments", []), "--model", model];
  await settings.update("arguments", flags, vscode.ConfigurationTarget.Global);
}

export async function useOllama(): Promise<void> {
  const title = "Which Ollama model?";
  const name = await vscode.window.showInputBox({ title, prompt: "As `ollama list` names it" });
  if (name?.trim()) await runOn(`ollama/${name.trim()}`);
}

export async function useProgram(session: Session): Promise<void> {
  const title = "Which agent? It works under its own sign-in";
  const name = await vscode.window.showQuickPick(session.status.setup?.programs ?? [], { title });
  if (name) await runOn(name);
}

export async function trustProject(session: Session): Promise<void> {
  const question = "Trust this project? It sets these, which can run its code:";
  const detail = session.status.setup?.heldBack.join("\n");
  if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Trust"))) return;
  await session.program.ask("trust");
  session.reload();
}
