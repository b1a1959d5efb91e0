import { render } from "preact";
import { count, dollars } from "../shared/format.ts";
import { MAIN, type Remedy, type Status } from "../shared/state.ts";
import { Composer } from "./composer.tsx";
import { Comparison } from "./contest.tsx";
import { Action, Icon } from "./controls.tsx";
import { Actions, Heading, ReceiptTable } from "./delegation.tsx";
import { History } from "./history.tsx";
import { send, type State, useHostState } from "./host.ts";

const REMEDIES: Record<Remedy, string> = {
  restart: "Restart",
  settings: "Settings",
  newConversation: "New conversation",
  trust: "Manage Workspace Trust",
  folder: "Open a folder",
  key: "Paste an API key",
  chatgpt: "Continue with ChatGPT",
  ollama: "Use Ollama",
  program: "Use an installed agent",
};

const WAYS_TO_A_MODEL: Remedy[] = ["key", "chatgpt", "program", "ollama", "settings"];

function Page({ agent }: { agent: string }) {
  const state = useHostState();
  if (!state) return null;
  const own = state.entries.find(({ id }) => id === agent);
  if (own?.kind === "contest") return <Comparison contest={own} state={state} />;
  return agent === MAIN ? <Chat state={state} /> : <Output agent={agent} state={state} />;
}

function Chat({ state }: { state: State }) {
  const { phase, setup, servers } = state.status;
  // Further lines list the flags for a terminal, which the buttons stand in for.
  const [why] = setup?.noModel?.split("\n") ?? [];
  const remedies = WAYS_TO_A_MODEL.filter((way) => way !== "program" || setup?.programs.length);
  const noModel = why ? { text: why, remedies } : undefined;
  const trouble = state.status.trouble ?? noModel;
  return (
    <>
      <History agent={MAIN} state={state}>
        {state.entries.length === 0 && phase === "idle" && <Welcome />}
      </History>
      {trouble ? <Trouble {...trouble} /> : <Progress status={state.status} />}
      {setup && setup.heldBack.length > 0 && (
        <div class="progress row quiet small">
          <span class="clipped">This project's own settings wait for your trust.</span>
          <Action icon="workspace-trusted" does={{ type: "trustProject" }}>
            Trust
          </Action>
        </div>
      )}
      {servers
        .filter((server) => server.state === "needsSignIn")
        .map(({ name }) => (
          <div class="progress row quiet small" key={name}>
            <span class="clipped">The MCP server {name} needs a sign-in.</span>
            <Action icon="account" does={{ type: "signIn", server: name }}>
              Sign in
            </Action>
          </div>
        ))}
      <Composer state={state} />
      <Footer status={state.status} />
    </>
  );
}

function Output({ agent, state }: { agent: string; state: State }) {
  const delegations = state.entries.filter((entry) => entry.kind === "delegation");
  const subagent = delegations.findLast((entry) => entry.receipt.id === agent);
  if (!subagent) return null;
  return (
    <>
      <header>
        <Heading subagent={subagent} />
        <div class="actions">
          <Actions subagent={subagent} state={state} />
        </div>
      </header>
      <History agent={agent} state={state}>
        <ReceiptTable receipt={subagent.receipt} />
      </History>
    </>
  );
}

function Welcome() {
  return (
    <div class="welcome">
      <Icon name="type-hierarchy-sub" />
      <p>Ask for anything. Deputize hands tasks to subagents, and shows what each one did.</p>
      <p>
        To choose one yourself, select some code and try <code>@Verifier is this right?</code>
      </p>
      <Action icon="person-add" does={{ type: "newAgent" }}>
        New subagent
      </Action>
    </div>
  );
}

function Trouble({ text, remedies }: NonNullable<Status["trouble"]>) {
  return (
    <div class="trouble" role="alert">
      <div class="notice">
        <Icon name="warning" tone="warning" />
        <span>{text}</span>
      </div>
      <div class="buttons">
        {remedies.map((type, place) => (
          <button class={place === 0 ? "primary" : ""} onClick={() => send({ type })}>
            {REMEDIES[type]}
          </button>
        ))}
      </div>
    </div>
  );
}

function doing({ phase, standing }: Status): string {
  const [wait] = standing?.waits ?? [];
  if (phase !== "running") return "Starting";
  if (standing?.awaitsMessage) return "Interrupted. Say what to do next";
  if (!wait) return "Working";
  const until = wait.until ? new Date(wait.until) : undefined;
  const isToday = until?.toDateString() === new Date().toDateString();
  const end = until?.toLocaleString(undefined, {
    timeStyle: "short",
    dateStyle: isToday ? undefined : "medium",
  });
  return `Waiting for ${wait.provider}${end ? ` until ${end}` : ""}. The run then goes on`;
}

function Progress({ status }: { status: Status }) {
  const { phase, questions, canContinue, standing } = status;
  const toQuestion = () => document.querySelector<HTMLElement>(".question")?.focus();
  return (
    <div class="progress row quiet small">
      {questions.length > 0 ? (
        <button class="flat" onClick={toQuestion}>
          <Icon name="bell-dot" tone="warning" />
          {count(questions.length, "question")}
        </button>
      ) : (
        phase !== "idle" && (
          <span class="row" role="status" title={standing?.waits[0]?.reason}>
            <Icon name={standing?.waits.length ? "watch" : "loading~spin"} />
            {doing(status)}
          </span>
        )
      )}
      {canContinue && (
        <Action icon="debug-continue" does={{ type: "prompt", text: "/continue", attachments: [] }}>
          Continue
        </Action>
      )}
    </div>
  );
}

function Footer({ status: { phase, model, usage } }: { status: Status }) {
  return (
    <div class="footer row quiet small">
      {phase !== "closed" && phase !== "opening" && (
        <button
          class="flat clipped"
          title="Choose the model"
          onClick={() => send({ type: "model" })}
        >
          <span class="clipped">{model?.current ?? "No model"}</span>
          <Icon name="chevron-down" />
        </button>
      )}
      {usage && usage.size > 0 && (
        <span class="status">
          {[
            usage.used > 0 && `${Math.ceil((usage.used / usage.size) * 100)}% of context`,
            usage.cost && dollars(usage.cost.amount),
          ]
            .filter(Boolean)
            .join(" · ")}
        </span>
      )}
    </div>
  );
}

const page = document.getElementById("page");
if (page) render(<Page agent={decodeURIComponent(document.body.dataset.agent ?? MAIN)} />, page);
