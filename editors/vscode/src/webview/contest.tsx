// A best of several: its result in the chat, and its attempts side by side in a tab.

import { useEffect, useState } from "preact/hooks";
import { count, dollars, duration, statusOf } from "../shared/format.ts";
import type { Change, Contest, Delegation, ToPage } from "../shared/state.ts";
import { Action, Icon } from "./controls.tsx";
import { Hunks } from "./hunks.tsx";
import { send, type State } from "./host.ts";

interface Props {
  contest: Contest & { id: string };
  state: State;
}

interface Attempt {
  subagent: Delegation;
  name: string;
  result: string;
  look: { name: string; tone: string };
  /** Set while its work waits to be merged. */
  branch?: string;
}

function attemptsOf({ contest, state }: Props): Attempt[] {
  const delegations = state.entries.filter((entry) => entry.kind === "delegation");
  return contest.attempts.flatMap((id, place) => {
    const subagent = delegations.findLast((it) => it.receipt.id === id);
    if (!subagent) return [];
    const { status, worktree } = subagent.receipt;
    const [result, name, tone] =
      id === contest.winner
        ? ["winner", "star-full", "good"]
        : status === "completed"
          ? ["passed", "pass", "quiet"]
          : [statusOf(subagent), "error", "bad"];
    const branch = state.status.worktrees.find((it) => it.branch === worktree?.branch)?.branch;
    return { subagent, name: `Attempt ${place + 1}`, result, look: { name, tone }, branch };
  });
}

function verdict({ reason }: Contest, attempts: Attempt[]): string {
  const winner = attempts.find((it) => it.result === "winner");
  return winner ? `${winner.name} wins. ${reason ?? ""}` : "No attempt passed the check.";
}

function facts({ receipt }: Delegation): string {
  const { model, files_changed, cost_usd } = receipt;
  const cost = cost_usd === null ? [] : [dollars(cost_usd)];
  return [model.split("/").at(-1), count(files_changed.length, "file"), ...cost].join(" · ");
}

export function ContestCard(props: Props) {
  const { contest } = props;
  const attempts = attemptsOf(props);
  const branch = attempts.find((it) => it.result === "winner")?.branch;
  const title = `Best of ${contest.attempts.length}`;
  return (
    <article class={`card contest ${contest.winner ? "good" : "bad"}-edge`} aria-label={title}>
      <strong>{title}</strong>
      <div>{verdict(contest, attempts)}</div>
      {attempts.map(({ subagent, name, result, look }) => (
        <div class="row small" key={name}>
          <Icon {...look} />
          <span class="whole">{name}</span>
          <span class="quiet clipped">{facts(subagent)}</span>
          <span class={`status ${look.tone}`}>{result}</span>
        </div>
      ))}
      {attempts.some((it) => it.branch) && (
        <div class="buttons">
          <button class="primary" onClick={() => send({ type: "compare", contest: contest.id })}>
            Compare
          </button>
          {branch && <button onClick={() => send({ type: "merge", branch })}>Merge winner</button>}
        </div>
      )}
    </article>
  );
}

/** A column for each attempt and a row for each file, so that rival changes lie level. */
export function Comparison(props: Props) {
  const attempts = attemptsOf(props);
  const changes = useChanges(attempts);
  const filesOf = ({ branch }: Attempt) => changes.get(branch ?? "");
  const paths = new Set(attempts.flatMap((it) => filesOf(it) ?? []).map(({ path }) => path));
  return (
    <>
      <header>{verdict(props.contest, attempts)}</header>
      <main class="comparison" tabIndex={0}>
        <table>
          <thead>
            <tr>
              {attempts.map((attempt) => (
                <th scope="col" key={attempt.name}>
                  <Column {...attempt} />
                </th>
              ))}
            </tr>
          </thead>
          {[...paths].sort().map((path) => (
            <tbody key={path}>
              <tr>
                <th scope="rowgroup" colSpan={attempts.length}>
                  <span class="row">
                    <Icon name="file" />
                    {path}
                  </span>
                </th>
              </tr>
              <tr>
                {attempts.map((attempt) => {
                  const change = filesOf(attempt)?.find((it) => it.path === path);
                  const nothing = filesOf(attempt) && <p class="quiet small">Not changed</p>;
                  return <td key={attempt.name}>{change ? <Hunks {...change} /> : nothing}</td>;
                })}
              </tr>
            </tbody>
          ))}
        </table>
      </main>
    </>
  );
}

function useChanges(attempts: Attempt[]): Map<string, Change[]> {
  const [changes, setChanges] = useState(new Map<string, Change[]>());
  useEffect(() => {
    const receive = ({ data }: MessageEvent<ToPage>) => {
      if (data.type === "changes") setChanges((all) => new Map(all).set(data.branch, data.files));
    };
    addEventListener("message", receive);
    return () => removeEventListener("message", receive);
  }, []);
  // An attempt that is continued changes its branch.
  const versions = attempts.map(({ branch, subagent }) => branch && subagent.receipt.duration_ms);
  useEffect(() => {
    for (const { branch } of attempts) if (branch) send({ type: "changes", branch });
  }, [versions.join()]);
  return changes;
}

function Column({ subagent, name, result, look, branch }: Attempt) {
  const { id, worktree, duration_ms } = subagent.receipt;
  return (
    <>
      <div class="row">
        <Icon {...look} />
        <strong>{name}</strong>
        <span class={`small ${look.tone}`}>{result}</span>
        <span class="status quiet small">{duration(duration_ms)}</span>
      </div>
      <div class="quiet small clipped" title={facts(subagent)}>
        {facts(subagent)}
      </div>
      <div class="actions">
        {branch && (
          <>
            <Action icon="git-merge" does={{ type: "merge", branch }}>
              Merge
            </Action>
            <Action icon="diff" does={{ type: "review", branch }}>
              Review
            </Action>
          </>
        )}
        <Action icon="output" does={{ type: "show", agent: id }}>
          Output
        </Action>
      </div>
      {worktree && !branch && <div class="quiet small">Its branch is merged or discarded.</div>}
    </>
  );
}
