// Chromium's headless shell, which takes far less processor time than the whole browser.

import { execFileSync } from "node:child_process";
import { type Browser, chromium } from "playwright-core";
import { PATIENCE_MS } from "./project.ts";

export const which = (program: string) =>
  execFileSync("which", [program], { encoding: "utf8" }).trim();

export function launch(env: NodeJS.ProcessEnv): Promise<Browser> {
  const executablePath = which("chromium-headless-shell");
  // Otherwise it emulates a graphics card.
  const args = ["--disable-gpu", "--disable-software-rasterizer"];
  return chromium.launch({ executablePath, args, env, timeout: PATIENCE_MS });
}
