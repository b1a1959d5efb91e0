// Draws an exported conversation. Text goes only into text nodes.
"use strict";

/**
 * @typedef {string | [string, ...any[]]} Prose Markdown, as text or a tag and its children.
 * @typedef {{usage: Record<string, number>, cost_usd: number | null}} Spent
 * @typedef {{from: number, to: number, waits_for: string | null}} Span
 * @typedef {{kind: string, text: string, tool: string, summary: string, input: object,
 *   output: string, is_error: boolean}} Step
 * @typedef {{command: string, exit_code: number | null}} Ran
 * @typedef {{id: string, parent: string | null, name: string, description: string, reason: string,
 *   trigger: string, status: string, error: string | null, model: string, turns: number,
 *   tool_calls: number, duration_ms: number, files_changed: string[], commands: Ran[],
 *   files_changed_complete: boolean, denials: {tool_name: string, reason: string}[],
 *   warnings: string[], check: Ran | null, worktree: {branch: string} | null}} Receipt
 * @typedef {Spent & {receipt: Receipt, depth: number, phase: string | null, spans: Span[],
 *   steps: Step[], diff: string}} Agent
 * @typedef {{prompt: string, status: string | null, error: string | null, rewound: boolean}} Run
 * @typedef {Node | string | null | false | undefined} Child
 */

/**
 * @type {{answers: Prose[], reports: Prose[],
 *   record: Spent & {title: string, updated_ms: number, runs: Run[], agents: Agent[]}}}
 */
const { record, answers, reports } = JSON.parse(document.getElementById("data")?.textContent ?? "");
const { runs, agents } = record;
const MOST_COST_ROWS = 12;

/** @type {(selector: string, ...children: (Child | Child[])[]) => HTMLElement} */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/** @type {(node: Prose) => Node} */
function prose(node) {
  if (typeof node === "string") return document.createTextNode(node);
  const [tag, ...children] = node;
  if (tag !== "a") return make(tag, children.map(prose));
  const [href, ...text] = children;
  if (!/^https?:\/\//.test(href)) return make("span", text.map(prose));
  return Object.assign(make("a", text.map(prose)), { href, title: href, rel: "noreferrer" });
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
/** @type {(spent: Spent) => number} */
const tokens = ({ usage }) => Object.values(usage).reduce((sum, count) => sum + count, 0);
/** @type {(cost: number | null) => string} */
const dollars = (cost) => (cost === null ? "$?" : `$${cost.toFixed(cost && cost < 0.1 ? 4 : 2)}`);
/** @type {(number: number, noun: string) => string} */
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
/** @type {(status: string) => string} */
const worded = (status) => status.replace("_", " ");
/** @type {(parts: (string | false | null)[]) => string} */
const dotted = (parts) => parts.filter(Boolean).join(" · ");

/** @type {(milliseconds: number) => string} */
function duration(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  /** @type {(number: number) => string} */
  const two = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(1)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${two(seconds)}s`;
  return `${Math.floor(seconds / 3600)}h${two(seconds / 60)}m`;
}

/** @type {(status: string) => {tone: string, mark: string}} */
function lookOf(status) {
  if (status === "completed") return { tone: "good", mark: "✓" };
  if (status === "cancelled" || status === "unfinished") return { tone: "quiet", mark: "–" };
  return { tone: "bad", mark: "✗" };
}

/** Where each moment lies on the timeline, which leaves out the time when nothing ran. */
function measure() {
  const spans = agents.flatMap((agent) => agent.spans).sort((a, b) => a.from - b.from);
  /** @type {Map<Span, number>} */
  const offsets = new Map();
  let end = spans[0]?.from ?? 0;
  let skipped = end;
  for (const span of spans) {
    skipped += Math.max(0, span.from - end);
    end = Math.max(end, span.to);
    offsets.set(span, span.from - skipped);
  }
  return { offsets, length: end - skipped };
}
const clock = measure();

/** @type {(tone: string, from: number, width: number) => HTMLElement} */
function bar(tone, from, width) {
  const element = make(`i.${tone}`);
  Object.assign(element.style, { left: `${from * 99.5}%`, width: `${width * 99.5}%` });
  return element;
}

/** @type {(agent: Agent, span: Span) => HTMLElement} */
function spanBar(agent, span) {
  const { from, to, waits_for } = span;
  const waiting = waits_for?.startsWith("its ") ? "idle" : "held";
  const tone = waits_for ? waiting : lookOf(agent.receipt.status).tone;
  const whole = clock.length || 1;
  const element = bar(tone, (clock.offsets.get(span) ?? 0) / whole, (to - from) / whole);
  element.title = `${waits_for ? `Waited for ${waits_for}` : "Worked"}: ${duration(to - from)}`;
  return element;
}

function heading() {
  const theme = make("button.chip", "Theme");
  theme.onclick = () => {
    const { style } = document.documentElement;
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    style.colorScheme = (style.colorScheme || usual) === "dark" ? "light" : "dark";
  };
  const status = runs.at(-1)?.status;
  const facts = dotted([
    count(agents.filter(({ receipt }) => receipt.id !== "main").length, "subagent"),
    clock.length > 0 && duration(clock.length),
    `${compact.format(tokens(record))} tokens`,
    dollars(record.cost_usd),
    new Date(record.updated_ms).toLocaleDateString(undefined, { dateStyle: "medium" }),
  ]);
  const ending = status && make(`strong.${lookOf(status).tone}`, `${worded(status)} `);
  const title = make("div", make("h1", record.title), ending, make("span.quiet", facts));
  return make("header", title, theme);
}

/** The latest answer, after the earlier ones folded. */
function conversation() {
  /** @type {(run: Run, place: number) => Child[]} */
  const told = ({ prompt, error, rewound }, place) => [
    rewound && make("p.quiet", "This was rewound."),
    prompt !== record.title && make("pre", prompt),
    error && make("p.bad", error),
    prose(answers[place]),
  ];
  const all = runs.map(told);
  const earlier = all.slice(0, -1).map((parts, place) => {
    const summary = make("summary", dotted([runs[place].rewound && "Rewound", runs[place].prompt]));
    return make("details.step", summary, make("div.prose", parts));
  });
  const latest = make("div.answer.prose", all.at(-1));
  Object.assign(latest, { tabIndex: 0, role: "region", ariaLabel: "Answer" });
  const fold = make("details.step", make("summary", count(earlier.length, "earlier prompt")));
  if (earlier.length > 3) fold.append(...earlier);
  return [...(earlier.length > 3 ? [fold] : earlier), latest.textContent ? latest : null];
}

/** @type {(agent: Agent) => HTMLElement} */
function row(agent) {
  const { id, name, description, status, duration_ms } = agent.receipt;
  const { tone, mark } = lookOf(status);
  const overAllRuns = agent.spans.reduce((sum, { from, to }) => sum + to - from, 0) || duration_ms;
  const task = make("span.quiet", dotted([agent.phase, description]));
  const who = make("span.who", make(`span.${tone}`, `${mark} `), make("strong", name), " ", task);
  who.style.paddingLeft = `${(agent.depth - agents[0].depth) * 16}px`;
  const element = make(
    "button.row",
    who,
    make(
      "span.track",
      agent.spans.map((span) => spanBar(agent, span)),
    ),
    make("span.figure", duration(id === "main" && runs.length > 1 ? overAllRuns : duration_ms)),
    make("span.figure", dollars(agent.cost_usd)),
  );
  element.ariaLabel = `${name}: ${description}, ${worded(status)}`;
  element.tabIndex = -1;
  element.onclick = () => (location.hash = id);
  return element;
}

function timeline() {
  const rows = agents.map(row);
  const search = Object.assign(document.createElement("input"), {
    type: "search",
    placeholder: "Search briefs, steps and diffs ( / )",
    ariaLabel: "Search",
  });
  const found = Object.assign(make("p.quiet"), { role: "status" });
  /** @type {string[] | undefined} */
  let texts;
  /** @type {(value: unknown) => string} */
  const textOf = (value) =>
    typeof value === "object"
      ? Object.values(value ?? {})
          .map(textOf)
          .join("\n")
      : String(value);
  let wanted = "all";
  const visible = () => rows.filter((it) => !it.hidden);
  // One row takes the Tab key, and the arrows move between them.
  /** @type {(target?: HTMLElement) => void} */
  const offer = (target) => rows.forEach((it) => (it.tabIndex = it === target ? 0 : -1));

  const statuses = agents.map(({ receipt }) => receipt.status);
  const chips = ["all", ...new Set(statuses)].map((status) => {
    const number = statuses.filter((it) => it === status || status === "all").length;
    const chip = make("button.chip", `${worded(status)} ${number}`);
    chip.dataset.status = status;
    chip.onclick = () => filter(status);
    return chip;
  });
  function filter(status = wanted) {
    wanted = status;
    const words = search.value.trim().toLowerCase();
    if (words) texts ??= agents.map((agent) => textOf(agent).toLowerCase());
    rows.forEach((it, place) => {
      const matches = !words || texts?.[place].includes(words);
      it.hidden = !matches || (wanted !== "all" && statuses[place] !== wanted);
    });
    chips.forEach((chip) => (chip.ariaPressed = String(chip.dataset.status === wanted)));
    found.textContent =
      visible().length < rows.length ? `${visible().length} of ${rows.length}` : "";
    offer(visible()[0]);
  }
  search.oninput = () => filter();
  filter();

  const list = make("div", rows);
  list.onkeydown = (event) => {
    const shown = visible();
    const at = shown.findIndex((it) => it === event.target);
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: shown.length - 1 }[event.key];
    const target = shown[next ?? -1];
    if (!target) return;
    event.preventDefault();
    offer(target);
    target.focus();
  };
  document.onkeydown = (event) => {
    if (event.key !== "/" || event.target === search || panel.open) return;
    event.preventDefault();
    search.focus();
  };

  const key = make(
    "span.who",
    make("span.good", "▬ "),
    "worked  ",
    make("span.held", "▬ "),
    "held up  ― queued, or delegating",
  );
  const axis = make("span.axis", make("span", "0"), make("span", duration(clock.length)));
  const legend = clock.length > 0 && make("div.row.quiet", key, axis);
  return [make("h2", "Timeline"), make("div.tools", search, chips), legend, list, found];
}

function costs() {
  const isPriced = Boolean(record.cost_usd);
  const paying = agents.filter((agent) => tokens(agent) > 0);
  const groups = Map.groupBy(paying, (it) => dotted([it.receipt.name, it.phase, it.receipt.model]));
  const sums = [...groups].map(([title, members]) => {
    const used = members.reduce((sum, agent) => sum + tokens(agent), 0);
    const isKnown = members.every((agent) => agent.cost_usd !== null);
    const cost = isKnown ? members.reduce((sum, agent) => sum + (agent.cost_usd ?? 0), 0) : null;
    return { title, number: members.length, used, cost, weight: isPriced ? (cost ?? 0) : used };
  });
  sums.sort((a, b) => b.weight - a.weight);
  const rows = sums.map(({ title, number, used, cost, weight }) =>
    make(
      "div.row",
      make("span.who", `${number} × ${title}`),
      make("span.track", bar("share", 0, weight / sums[0].weight)),
      make("span.figure", compact.format(used)),
      make("span.figure", dollars(cost)),
    ),
  );
  const rest = rows.splice(MOST_COST_ROWS);
  const more = rest.length > 0 && make("details", make("summary", `${rest.length} more`), rest);
  return rows.length > 0 ? [make("h2", "Tokens and cost"), ...rows, more] : [];
}

/** @type {(step: Step) => HTMLElement} */
function stepOf(step) {
  if (step.kind === "said") return make("p.step", step.text);
  if (step.kind === "note") return make("p.step.quiet", step.text);
  if (step.kind !== "call") {
    const title = make("strong", step.kind === "told" ? "Told " : "Thought ");
    const summary = make("summary.quiet", title, step.text.slice(0, 200));
    return make("details.step", summary, make("pre", step.text));
  }
  const tool = make(step.is_error ? "strong.bad" : "strong", step.is_error && "✗ ", step.tool);
  const input = Object.entries(step.input ?? {}).map(
    ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return make(
    "details.step",
    make("summary", tool, " ", make("code", step.summary)),
    make("pre.quiet", typeof step.input === "string" ? step.input : input.join("\n")),
    step.output && make("pre", step.output),
  );
}

/** @type {(agent: Agent) => HTMLElement} */
function receiptOf(agent) {
  const { receipt } = agent;
  /** @type {(ran: Ran) => HTMLElement} */
  const ran = ({ command, exit_code }) => {
    const result = exit_code === null ? " did not run" : ` exit ${exit_code}`;
    return make(
      "span",
      make("code", command),
      make(exit_code === 0 ? "span.quiet" : "span.bad", result),
    );
  };
  const calls = `${count(receipt.turns, "turn")}, ${count(receipt.tool_calls, "tool call")}`;
  const unseen = !receipt.files_changed_complete && "A command or MCP tool may have changed more";
  /** @type {Record<string, Child[]>} */
  const facts = {
    Agent: [dotted([receipt.id, receipt.parent && `for ${receipt.parent}`])],
    Chosen: [`${receipt.trigger}: ${receipt.reason}`],
    Model: [receipt.model],
    Used: [dotted([duration(receipt.duration_ms), calls, count(tokens(agent), "token")])],
    Cost: [dollars(agent.cost_usd)],
    Files: [...receipt.files_changed, unseen],
    Commands: receipt.commands.map(ran),
    Check: [receipt.check && ran(receipt.check)],
    Refused: receipt.denials.map((it) => `${it.tool_name}: ${it.reason}`),
    Warnings: receipt.warnings,
    Branch: [receipt.worktree?.branch],
  };
  const entries = Object.entries(facts).flatMap(([name, values]) => {
    const shown = values.filter(Boolean).map((value) => make("dd", value));
    return shown.length > 0 ? [make("dt", name), ...shown] : [];
  });
  return make("dl", entries);
}

/** @type {(diff: string) => HTMLElement} */
function diffOf(diff) {
  /** @type {(line: string) => string} */
  const toneOf = (line) => {
    if (/^(\+\+\+ |--- |@@|diff |index )/.test(line)) return ".quiet";
    return { "+": ".good", "-": ".bad" }[line[0]] ?? "";
  };
  return make(
    "pre",
    diff.split(/^/m).map((line) => make(`span${toneOf(line)}`, line)),
  );
}

const panel = document.createElement("dialog");
panel.onclick = (/** @type {MouseEvent} */ event) =>
  event.clientX && event.clientX < panel.offsetLeft && panel.close();
panel.onclose = () => panel.open || history.replaceState(null, "", "#");

/** Opens the agent that the address names, so that a link can lead to one. */
function showChosen() {
  const place = agents.findIndex(({ receipt }) => `#${receipt.id}` === location.hash);
  if (place < 0) return panel.close();
  const agent = agents[place];
  const { name, description, status, error } = agent.receipt;
  const brief = agent.steps.find((step) => step.kind === "told");
  const steps = agent.steps.filter((step) => step !== brief).map(stepOf);
  const report = make("div.prose", prose(reports[place]));
  const close = make("button.chip", "Close");
  close.onclick = () => panel.close();
  /** @type {(title: string, content: Child | Child[]) => Child} */
  const section = (title, content) => content && make("section", make("h3", title), content);
  const ending = make(`div.${lookOf(status).tone}`, dotted([worded(status), error]));
  const content = make(
    "div",
    make("header", make("div", make("h2", `${name}: ${description}`), ending), close),
    section("Brief", brief && make("pre", brief.text)),
    section("Report", report.textContent && report),
    section("Receipt", receiptOf(agent)),
    section("Diff", agent.diff && diffOf(agent.diff)),
    section("Steps", steps.length > 0 && steps),
  );
  panel.ariaLabel = `${name}: ${description}`;
  panel.replaceChildren(content);
  if (!panel.open) panel.showModal();
  panel.scrollTop = 0;
}

document.title = `${record.title} · deputize`;
document.body.append(make("main", heading(), conversation(), timeline(), costs()), panel);
addEventListener("hashchange", showChosen);
showChosen();
