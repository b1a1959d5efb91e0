// A git repository and a home folder that last for one test file.

import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";

export const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 180_000);
export const BINARY = resolve(process.env.DEPUTIZE ?? "../../target/debug/deputize");

/** The user's settings, from the project's root. */
export const CONFIG = "../home/.config/deputize/config.toml";

export class Project {
  readonly scratch = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "deputize-editor-")));
  readonly root = join(this.scratch, "shop");
  /** All that the program and the editor see: none of the user's keys or settings. */
  readonly env: NodeJS.ProcessEnv;

  constructor(modelUrl: string, files: Record<string, string>) {
    const HOME = join(this.scratch, "home");
    fs.mkdirSync(HOME);
    const PATH = `${join(this.scratch, "bin")}:${process.env.PATH ?? ""}`;
    this.env = { PATH, HOME, ANTHROPIC_BASE_URL: modelUrl, ANTHROPIC_API_KEY: "dummy-key" };
    for (const [path, text] of Object.entries(files)) this.write(path, text);
    this.git("init", "-q", "-b", "main");
    this.git("add", ".");
    this.git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Start");
  }

  write(path: string, text: string, mode?: number): void {
    fs.mkdirSync(dirname(join(this.root, path)), { recursive: true });
    fs.writeFileSync(join(this.root, path), text, { mode });
  }

  read = (path: string) => fs.readFileSync(join(this.root, path), "utf8");
  has = (path: string) => fs.existsSync(join(this.root, path));
  remove = () => fs.rmSync(this.scratch, { recursive: true, force: true, maxRetries: 10 });

  private git(...args: string[]): void {
    execFileSync("git", args, { cwd: this.root, env: this.env });
  }
}

export async function until(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await holds())) {
    if (Date.now() > deadline) throw new Error(`waited in vain until ${what}`);
    await setTimeout(50);
  }
}
