// Signing in, choosing a model, and trusting the project's own settings.

import * as vscode from "vscode";
import { type Deed, heading, offer, showing, tell } from "./messages.ts";
import type { Session } from "./session.ts";

const CHATGPT = "chatgpt";

/** Has a change of the settings count, and tells of it. */
export async function apply(session: Session, news: string): Promise<void> {
  tell((await session.reload()) ? news : `${news} That counts once this run has ended.`);
}

export function pickModel(session: Session): Promise<void> {
  const { current, offered = [] } = session.status.model ?? {};
  const another = async () => {
    const prompt = "As `--model` takes it, such as openai/ID, ollama/NAME or claude-code/opus";
    const name = await vscode.window.showInputBox({ title: "Which model?", prompt });
    if (name?.trim()) await session.setModel(name.trim());
  };
  return offer("The main agent's model", "It counts from the next prompt on", [
    ...offered.map(({ value, name, description }) => ({
      label: `$(${value === current ? "check" : "blank"}) ${name}`,
      description: description ?? "",
      run: () => session.setModel(value),
    })),
    heading(""),
    { label: "$(edit) Another model…", run: another },
    { label: "$(account) Sign in…", run: () => pickSignIn(session) },
  ]);
}

export function pickSignIn(session: Session): Promise<void> {
  const { logins = [], programs = [], noModel } = session.status.setup ?? {};
  const program = (name: string): Deed => ({
    label: `$(terminal) Use ${name}`,
    description: "Under its own sign-in",
    run: () => (noModel ? runOn(name) : session.setModel(name)),
  });
  const saved = (name: string): Deed => ({
    label: `$(sign-out) ${name === CHATGPT ? "Sign out of ChatGPT" : `Forget the key for ${name}`}`,
    run: () => signOut(session, name),
  });
  return offer("Sign in", "How should Deputize reach a model?", [
    {
      label: "$(key) Paste an API key",
      description: "Anthropic, OpenAI, Gemini or OpenRouter",
      run: () => pasteKey(session),
    },
    {
      label: "$(account) Continue with ChatGPT",
      description: "Your Plus or Pro plan",
      run: () => useChatGpt(session),
    },
    heading("installed"),
    ...programs.map(program),
    heading("signed in"),
    ...logins.map(saved),
  ]);
}

export async function useChatGpt(session: Session): Promise<void> {
  if (!(await session.program.ask<{ signedIn: boolean }>("signIn")).signedIn) return;
  const news = "You are signed in with ChatGPT.";
  if (!(await session.reload()) || session.status.model?.current.startsWith(`${CHATGPT}/`)) {
    tell(news);
  } else if (await vscode.window.showInformationMessage(news, "Use My Plan")) {
    await session.setModel(CHATGPT);
  }
}

async function signOut(session: Session, provider: string): Promise<void> {
  const { revoked } = await session.program.ask<{ revoked: boolean }>("signOut", { provider });
  const rest = revoked ? "" : " OpenAI could not be told: disconnect deputize in ChatGPT.";
  await apply(session, `What was saved for ${provider} is forgotten.${rest}`);
}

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
    showing("Testing the key", async () => {
      const saved = await session.program.ask<{ provider: string | null }>("login", {
        key,
        provider,
      });
      if (saved.provider) tell(`The key works for ${saved.provider}, and is saved.`);
      return saved;
    });
  if ((await logIn()).provider) return;
  const provider = await vscode.window.showQuickPick(providers, { title: "Whose key is it?" });
  if (provider) await logIn(provider);
}

/** Runs on a model that needs no key, by a flag in the user's settings. */
async function runOn(model: string): Promise<void> {
  const settings = vscode.workspace.getConfiguration("deputize");
  const earlier = settings.get<string[]>("arguments", []);
  const isModel = (flag: string, place: number) =>
    flag.split("=")[0] === "--model" || earlier[place - 1] === "--model";
  const flags = [...earlier.filter((flag, place) => !isModel(flag, place)), "--model", model];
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
  await session.reload();
}
