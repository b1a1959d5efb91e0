// A subagent: its card in the history, and its receipt.

import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { count, duration, isRunning, lookOf, spending, statusOf } from "../shared/format.ts";
import type { Delegation, Receipt, Workflow } from "../shared/state.ts";
import { Action, FileLink, Icon } from "./controls.tsx";
import { Author, type State } from "./host.ts";
import { Markdown } from "./markdown.tsx";
import { Questions } from "./question.tsx";

/** A longer report starts folded, unless the user chose its agent. So does one that is data. */
const SHORT_REPORT = 600;

interface Props {
  subagent: Delegation;
  state: State;
}

export function Card({ subagent, state }: Props) {
  const { id, name, trigger, description } = subagent.receipt;
  const { workflow } = subagent;
  const report = workflow?.result ?? subagent.receipt.report;
  const children = state.entries.filter(
    (it): it is Delegation => it.kind === "delegation" && it.within === subagent.id,
  );
  const running = isRunning(subagent);
  const data = workflow ? null : (subagent.receipt.structured_output ?? null);
  const isOpen = data === null && (trigger === "manual" || report.length < SHORT_REPORT);
  return (
    <Author.Provider value={id}>
      <article class={`card ${lookOf(subagent).tone}-edge`} aria-label={`${name}: ${description}`}>
        <Heading subagent={subagent} />
        {running && <Questions agent={id} all={state.status.questions} />}
        {workflow
          ? workflow.phases.map((phase) => (
              <Phase key={phase.title} phase={phase} agents={children} state={state} />
            ))
          : children.map((it) => <Card key={it.id} subagent={it} state={state} />)}
        {!running && report && (
          <details class="report" open={isOpen}>
            <summary>Result from {name}</summary>
            {data === null ? (
              <Markdown text={report} />
            ) : (
              <pre>{JSON.stringify(data, null, 2)}</pre>
            )}
          </details>
        )}
        {!workflow && <div class="quiet small">{facts(subagent)}</div>}
        <div class="actions">
          <Action icon="output" does={{ type: "show", agent: id }}>
            Output
          </Action>
          <Actions subagent={subagent} state={state} />
        </div>
      </article>
    </Author.Provider>
  );
}

interface PhaseProps {
  phase: Workflow["phases"][number];
  /** The agents of all phases. */
  agents: Delegation[];
  state: State;
}

/** A phase may have thousands of agents, so until it is opened it shows only those that ask. */
function Phase({ phase, agents, state }: PhaseProps) {
  const [isOpen, setOpen] = useState(false);
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (isOpen) box.current?.scrollIntoView({ block: "nearest" });
  }, [isOpen]);
  const isAsking = ({ receipt }: Delegation) =>
    state.status.questions.some((question) => question.agent === receipt.id);
  const own = agents.filter((it) => (it.phase ?? "") === phase.title);
  return (
    <div class="phase" ref={box}>
      <details onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>{phase.text}</summary>
      </details>
      {phase.live > 0 && (
        <progress aria-label={phase.title} value={phase.ended} max={phase.ended + phase.live} />
      )}
      {own
        .filter((it) => isOpen || isAsking(it))
        .map((it) => (
          <Card key={it.id} subagent={it} state={state} />
        ))}
    </div>
  );
}

export function Heading({ subagent }: { subagent: Delegation }) {
  const { name, trigger, description, reason, error, warnings } = subagent.receipt;
  const { icon, tone } = lookOf(subagent);
  return (
    <>
      <div class="row">
        <Icon name={icon} tone={tone} />
        <strong class="clipped">{name}</strong>
        <span class="badge">{subagent.workflow ? "workflow" : trigger}</span>
        <span class="status quiet small" role="status">
          {statusOf(subagent)}
        </span>
      </div>
      <div>{description}</div>
      {trigger === "manual" && !subagent.workflow && (
        <div class="quiet small">{name} took the task</div>
      )}
      {trigger === "auto" && reason !== description && subagent.phase === null && (
        <div class="quiet small">Why: {reason}</div>
      )}
      {isRunning(subagent) && (
        <div class="activity clipped">{subagent.workflow?.news ?? subagent.activity}</div>
      )}
      {error && <div class={tone}>{error}</div>}
      {warnings.map((warning) => (
        <div class="warning small">{warning}</div>
      ))}
    </>
  );
}

export function Actions({ subagent, state }: Props) {
  const { id: agent, worktree } = subagent.receipt;
  const branch = state.status.worktrees.find((it) => it.branch === worktree?.branch)?.branch;
  return (
    <>
      {!subagent.workflow && (
        <Action icon="comment" does={{ type: "message", agent }}>
          Message
        </Action>
      )}
      {isRunning(subagent) && (
        <Action icon="debug-stop" does={{ type: "stop", agent }}>
          Stop
        </Action>
      )}
      {!isRunning(subagent) && branch && (
        <>
          <Action icon="diff" does={{ type: "review", branch }}>
            Review
          </Action>
          <Action icon="git-merge" does={{ type: "merge", branch }}>
            Merge
          </Action>
          <Action icon="trash" does={{ type: "discard", branch }}>
            Discard
          </Action>
        </>
      )}
    </>
  );
}

function facts(subagent: Delegation): string {
  const { receipt, costsMore } = subagent;
  const { duration_ms, tool_calls, files_changed, commands, denials } = receipt;
  const failed = commands.filter((ran) => ran.exit_code !== 0);
  return [
    duration_ms > 0 && duration(duration_ms),
    tool_calls > 0 && count(tool_calls, "tool call"),
    files_changed.length > 0 && `${count(files_changed.length, "file")} changed`,
    failed.length > 0 && count(failed.length, "failed command"),
    denials.length > 0 && count(denials.length, "refused call"),
    Object.values(receipt.usage).some(Boolean) && spending([receipt]),
    costsMore && "costs more than its parent",
  ]
    .filter(Boolean)
    .join(" · ");
}

export function ReceiptTable({ receipt }: { receipt: Receipt }) {
  const { check, worktree } = receipt;
  const unseen = receipt.files_changed_complete
    ? []
    : ["A command or MCP tool may have changed more"];
  const files = receipt.files_changed.map((path) => <FileLink file={{ path }}>{path}</FileLink>);
  const used = `${count(receipt.turns, "turn")} · ${count(receipt.tool_calls, "tool call")}`;
  const rows: [string, ComponentChildren[]][] = [
    ["Agent id", [receipt.id]],
    ["Model", [receipt.model]],
    ["Time", receipt.duration_ms > 0 ? [duration(receipt.duration_ms)] : []],
    ["Used", [`${used} · ${spending([receipt])}`]],
    ["Files changed", [...files, ...unseen]],
    ["Commands", receipt.commands.map(ran)],
    ["Refused", receipt.denials.map((it) => `${it.tool_name}: ${it.reason}`)],
    ["Check", check ? [ran(check), count(check.attempts, "attempt")] : []],
    ["Branch", worktree ? [worktree.branch] : []],
  ];
  return (
    <dl class="receipt" aria-label="Receipt">
      {rows
        .filter(([, values]) => values.length > 0)
        .map(([name, values]) => [<dt>{name}</dt>, values.map((value) => <dd>{value}</dd>)])}
    </dl>
  );
}

function ran({ command, exit_code }: { command: string; exit_code: number | null }) {
  const result = exit_code === null ? "did not run" : `exit ${exit_code}`;
  return (
    <>
      <code>{command}</code> <span class={exit_code === 0 ? "quiet" : "bad"}>{result}</span>
    </>
  );
}
