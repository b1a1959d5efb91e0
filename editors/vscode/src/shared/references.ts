// Finding what looks like a file in a model's text.

export interface Reference {
  path: string;
  line?: number;
}

/** Without a folder or a line, only these tell `main.rs` from `self.name`. */
const ENDINGS =
  /\.(c|cc|cpp|cs|css|go|h|hpp|html|java|jsx?|json|kt|lock|md|php|py|rb|rs|sh|sql|swift|toml|tsx?|txt|xml|ya?ml)$/;
const PLACE = /^(.+?)(?:(?::|#L)(\d+)(?:[-:]L?\d+)?)?$/;
const FILE = /^[\p{L}\d_@./-]*\.\p{L}[\p{L}\d]*$/u;
const WORD = /([\p{L}\d_@./:#-]+)/u;

/** Takes apart `src/a.rs:12`, `src/a.rs:12-20` or `src/a.rs#L12`. */
export function place(text: string): Reference {
  const [, path = text, line] = PLACE.exec(text) ?? [];
  return line ? { path, line: Number(line) } : { path };
}

export function reference(text: string): Reference | undefined {
  if (text.length > 500) return undefined;
  const found = place(text);
  const isSure = found.line !== undefined || found.path.includes("/") || ENDINGS.test(found.path);
  return isSure && FILE.test(found.path) ? found : undefined;
}

/** Cuts prose into pieces, of which some name files. */
export function pieces(text: string): { text: string; file?: Reference }[] {
  const found: { text: string; file?: Reference }[] = [];
  let plain = "";
  for (const word of text.split(WORD)) {
    const bare = word.replace(/[.:]{1,3}$/, "");
    const file = reference(bare);
    // In prose a bare name is as likely a product, such as Node.js.
    if (file && (file.line !== undefined || file.path.includes("/"))) {
      found.push({ text: plain }, { text: bare, file });
      plain = word.slice(bare.length);
    } else {
      plain += word;
    }
  }
  return [...found, { text: plain }];
}
