// Words and icons that the tree and the pages share.

import type { Receipt, Subagent } from "./state.ts";

export const count = (number: number, noun: string) =>
  `${number} ${noun}${number === 1 ? "" : "s"}`;

export const isRunning = ({ receipt, interrupted }: Subagent) =>
  receipt.status === "unfinished" && !interrupted;

/** Its task tells it from others of its type. */
export const titleOf = ({ receipt }: Subagent) => `${receipt.name}: ${receipt.description}`;

export function statusOf(subagent: Subagent): string {
  if (subagent.interrupted) return "interrupted";
  if (!isRunning(subagent)) return subagent.receipt.status.replace("_", " ");
  if (subagent.awaitsProvider) return "waiting";
  return subagent.activity === "queued" ? "queued" : "running";
}

export function lookOf(subagent: Subagent) {
  switch (statusOf(subagent)) {
    case "queued":
      return { icon: "watch", tone: "quiet" } as const;
    case "waiting":
      return { icon: "watch", tone: "busy" } as const;
    case "running":
      return { icon: "loading~spin", tone: "busy" } as const;
    case "completed":
      return { icon: "pass", tone: "good" } as const;
    case "cancelled":
    case "interrupted":
      return { icon: "circle-slash", tone: "quiet" } as const;
    default:
      return { icon: "error", tone: "bad" } as const;
  }
}

export function duration(milliseconds: number): string {
  const seconds = Math.floor(milliseconds / 1000);
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(1)}s`;
  return `${Math.floor(seconds / 60)}m${String(seconds % 60).padStart(2, "0")}s`;
}

export const dollars = (amount: number) => `$${amount.toFixed(amount < 0.1 ? 4 : 2)}`;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

export function spending(receipts: Receipt[]): string {
  const tokens = sum(receipts.flatMap((receipt) => Object.values(receipt.usage)));
  const costs = receipts.flatMap((receipt) => receipt.cost_usd ?? []);
  const cost = costs.length === receipts.length ? dollars(sum(costs)) : "price unknown";
  return `${compact.format(tokens).replace("K", "k")} tokens · ${cost}`;
}

/** How many there are of each status. */
export function tally(subagents: Subagent[]): string {
  const statuses = subagents.map(statusOf);
  const counted = (status: string) => `${statuses.filter((it) => it === status).length} ${status}`;
  return [...new Set(statuses)].map(counted).join(", ");
}

/** How a group of subagents ended, on one line. */
export function summary(subagents: Subagent[]): string {
  const receipts = subagents.map((subagent) => subagent.receipt);
  const files = new Set(receipts.flatMap((receipt) => receipt.files_changed)).size;
  const bound = receipts.every((receipt) => receipt.files_changed_complete) ? "" : "at least ";
  const changed = files > 0 ? ` · ${bound}${count(files, "file")} changed` : "";
  const ended = `${count(subagents.length, "subagent")} ended: ${tally(subagents)}`;
  return `${ended}${changed} · ${spending(receipts)}`;
}

/** What an attachment is called, by the address that it went under. */
export function labelOf(uri: string): string {
  const [, first, last] = /#L(\d+)-(\d+)$/.exec(uri) ?? [];
  if (first && last) return first === last ? `Line ${first}` : `Lines ${first}–${last}`;
  if (uri.endsWith("#problems")) return "problems";
  const name = uri.split("#")[0]?.split(/[/:]/).findLast(Boolean) ?? uri;
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}
