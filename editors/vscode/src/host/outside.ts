// Follows what is done in a terminal: a key that is saved, a first sign-in, and a worktree that is removed.

import { existsSync, statSync } from "node:fs";
import * as vscode from "vscode";
import type { Setup } from "../shared/state.ts";
import type { Session } from "./session.ts";

/** These files lie outside the workspace, and may not exist yet. */
const POLL_MS = 1000;

export function watchOutside(session: Session): vscode.Disposable {
  const stamp = (file?: string) => file && statSync(file, { throwIfNoEntry: false })?.mtimeMs;
  let { setup } = session.status;
  let keys = stamp(setup?.keysFile);
  const opened = session.onStatus((status) => {
    if (status.setup !== setup) keys = stamp(status.setup?.keysFile);
    ({ setup } = status);
  });
  const followLogins = async (known: Setup) => {
    const { logins } = await session.program.ask<{ logins: string[] }>("logins");
    const isCurrent = known === setup && session.status.phase === "idle";
    if (isCurrent && logins.join() !== known.logins.join()) await session.reload();
  };
  let missing = "";
  const timer = setInterval(() => {
    const now = stamp(setup?.keysFile);
    if (now !== keys) void session.reload();
    else if (setup?.noModel && session.status.phase === "idle")
      followLogins(setup).catch(() => undefined);
    keys = now;
    const { phase, worktrees } = session.status;
    const gone = worktrees.map(({ path }) => path).filter((path) => !existsSync(path));
    if (gone.join() !== missing && phase !== "closed") void session.listWorktrees();
    missing = gone.join();
  }, POLL_MS);
  return vscode.Disposable.from(opened, { dispose: () => clearInterval(timer) });
}
