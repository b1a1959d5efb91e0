// Finding what looks like a file in a model's text.

export interface Reference {
  path: string;
  line?: number;
}

/** Without a folder or a line, only these tell `main.rs` from `self.name`. */
const ENDINGS =
  /\.(c|cc|cpp|cs|css|go|h|hpp|html|java|jsx?|json|kt|lock|md|php|py|rb|rs|sh|sql|swift|toml|tsx?|txt|xml|ya?ml)$/;
const PLACE = /^(.+?)(?:(?::|#L)(\d+)(?:[-:]L?\d+)?)?$/;
const FILE = /^[\p{L}\d_@./()[\]+$~-]*\.\p{L}[\p{L}\d]*$/u;
const NO_ENDING = /^([\p{L}\d_./-]*\/)?([A-Z][a-z]+file|justfile|LICENSE|README|BUILD)$/u;
const ADDRESS = /^[\w.-]+\.(com|org|net|io|dev|app|ai|co|edu|gov|local|internal)(\/|$)/;
const WORD = /([\p{L}\d_@./:#()[\]+$~-]+)/u;
const CLOSERS = { "(": ")", "[": "]" };

/** Takes apart `src/a.rs:12`, `src/a.rs:12-20` or `src/a.rs#L12`. */
export function place(text: string): Reference {
  const [, path = text, line] = PLACE.exec(text) ?? [];
  return line ? { path, line: Number(line) } : { path };
}

export function reference(text: string): Reference | undefined {
  if (text.length > 500) return undefined;
  const found = place(text);
  const isSure = found.line !== undefined || found.path.includes("/") || ENDINGS.test(found.path);
  // A space counts only behind a folder and before a line, where it starts no argument.
  const hasSpaces = found.line !== undefined && /^\S*\/[^/]* /.test(found.path);
  const name = hasSpaces ? found.path.replaceAll(" ", "_") : found.path;
  const isFile = (FILE.test(name) || NO_ENDING.test(name)) && !ADDRESS.test(name);
  return isSure && isFile ? found : undefined;
}

/** `word` without the brackets and stops of the sentence around it, and where that begins. */
function core(word: string): { start: number; bare: string } {
  const end = word.search(/[.:)\]]{0,8}$/);
  const opened: number[] = [];
  for (let at = 0; at < end; at++) {
    const letter = word.charAt(at);
    if (letter in CLOSERS) opened.push(at);
    else if (Object.values(CLOSERS).includes(letter)) opened.pop();
  }
  const start = (opened.at(-1) ?? -1) + 1;
  return { start, bare: word.slice(start, end) };
}

/** Whether the letter at `at` is part of a file's name, as the `_` in `src/__init__.py` is. */
export function isInReference(text: string, at: number): boolean {
  const before =
    text
      .slice(Math.max(at - 200, 0), at)
      .split(/\s/)
      .at(-1) ?? "";
  const [after = ""] = text.slice(at, at + 200).split(/\s/);
  let end = 0;
  const piece = pieces(before + after).find(({ text }) => (end += text.length) > before.length);
  return piece?.file !== undefined;
}

/** Cuts prose into pieces, of which some name files. */
export function pieces(text: string): { text: string; file?: Reference }[] {
  const found: { text: string; file?: Reference }[] = [];
  let plain = "";
  for (const word of text.split(WORD)) {
    const { start, bare } = core(word);
    const file = reference(bare);
    // In prose a bare name is as likely a product, such as Node.js.
    if (file && (file.line !== undefined || file.path.includes("/"))) {
      found.push({ text: plain + word.slice(0, start) }, { text: bare, file });
      plain = word.slice(start + bare.length);
    } else {
      plain += word;
    }
  }
  return [...found, { text: plain }];
}
