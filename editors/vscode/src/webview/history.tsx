// One agent's entries, in a pane that follows new ones until the user scrolls away.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Entry } from "../shared/state.ts";
import { Call } from "./call.tsx";
import { ContestCard } from "./contest.tsx";
import { Icon } from "./controls.tsx";
import { Card } from "./delegation.tsx";
import { Author, type State } from "./host.ts";
import { Markdown } from "./markdown.tsx";
import { Questions } from "./question.tsx";

const NEAR_END = 24;
const STEP_ICONS = { pending: "circle-large", in_progress: "arrow-right", completed: "pass" };

export function History(props: { agent: string; state: State; children?: ComponentChildren }) {
  const { agent, state, children } = props;
  const entries = state.entries.filter((entry) => entry.agent === agent);
  const pane = useRef<HTMLElement>(null);
  const follows = useRef(true);
  const position = useRef(0);
  const lastPrompt = entries.findLast((entry) => entry.kind === "prompt")?.id;
  useLayoutEffect(() => void (follows.current = true), [lastPrompt]);
  useLayoutEffect(() => {
    if (follows.current) pane.current?.scrollTo(0, pane.current.scrollHeight);
  });
  const scrolled = ({ scrollHeight, scrollTop, clientHeight }: HTMLElement) => {
    // Content that grows, or a pane that shrinks, is not the user leaving the end.
    if (scrollHeight - scrollTop - clientHeight < NEAR_END) follows.current = true;
    else if (scrollTop < position.current) follows.current = false;
    position.current = scrollTop;
  };
  return (
    <Author.Provider value={agent}>
      <main ref={pane} tabIndex={0} onScroll={(event) => scrolled(event.currentTarget)}>
        {entries.map((entry) => (
          <Item key={entry.id} entry={entry} state={state} />
        ))}
        <Questions agent={agent} all={state.status.questions} />
        {children}
      </main>
    </Author.Provider>
  );
}

function Item({ entry, state }: { entry: Entry; state: State }) {
  switch (entry.kind) {
    case "prompt":
      return (
        <div class="prompt">
          {entry.text}
          {entry.attachments.length > 0 && (
            <div class="row quiet small">
              <Icon name="attach" />
              {entry.attachments.join(", ")}
            </div>
          )}
        </div>
      );
    case "answer":
      return entry.text ? <Markdown text={entry.text} /> : null;
    case "notice":
      return (
        <div class="notice" role={entry.level === "error" ? "alert" : "status"}>
          <Icon name={entry.level} tone={entry.level === "error" ? "bad" : entry.level} />
          <span>{entry.text}</span>
        </div>
      );
    case "call":
      return <Call call={entry.call} />;
    case "plan":
      return (
        <ul class="plan" aria-label="Plan">
          {entry.steps.map(({ status, content }) => (
            <li class="row" title={status.replace("_", " ")}>
              <Icon name={STEP_ICONS[status]} tone={status === "completed" ? "good" : "quiet"} />
              {content}
            </li>
          ))}
        </ul>
      );
    case "contest":
      return <ContestCard contest={entry} state={state} />;
    case "delegation":
      return <Card subagent={entry} state={state} />;
  }
}
