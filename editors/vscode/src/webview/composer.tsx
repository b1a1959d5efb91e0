// The input area: the prompt, what goes with it, and the menu of agents and commands.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type BestOf, MAIN, type Status, type ToPage } from "../shared/state.ts";
import { Icon } from "./controls.tsx";
import { host, send, type State } from "./host.ts";
import {
  agentsToAdd,
  completions,
  type Draft,
  sharingTasks,
  type Suggestion,
} from "./suggestions.ts";

type MenuKind = "closed" | "typing" | "button";

const atEnd = (text: string): Draft => ({ text, caret: text.length });

export function Composer({ state: { status, attachments, entries } }: { state: State }) {
  const [draft, setDraft] = useState(atEnd(host.getState() ?? ""));
  const [menu, setMenu] = useState<MenuKind>("closed");
  const [place, setPlace] = useState(0);
  const [removed, setRemoved] = useState<string[]>([]);
  const [isBestOf, setIsBestOf] = useState(false);
  const [bestOf, setBestOf] = useState({ attempts: "3", check: "" });
  const input = useRef<HTMLTextAreaElement>(null);

  const kept = attachments.filter(({ id }) => !removed.includes(id));
  const offered = {
    closed: () => [],
    typing: () => completions(draft, status),
    button: () => agentsToAdd(draft, status.agents),
  }[menu]();
  const current = offered[Math.min(place, offered.length - 1)];
  const canSend = ["idle", "running"].includes(status.phase) && draft.text.trim() !== "";

  const edit = (next: Draft, nextMenu: MenuKind) => {
    host.setState(next.text);
    setDraft(next);
    setMenu(nextMenu);
    setPlace(0);
  };
  const caretNow = () => ({ ...draft, caret: input.current?.selectionStart ?? draft.caret });
  const submit = () => {
    if (!canSend) return;
    const fields = document.querySelectorAll<HTMLInputElement>(".best-of input");
    if (!Array.from(fields).every((field) => field.reportValidity())) return;
    send({
      type: "prompt",
      text: sharingTasks(draft.text.trim(), status.agents),
      attachments: kept.map(({ id }) => id),
      bestOf: isBestOf ? bestOf : undefined,
    });
    setIsBestOf(false);
    edit(atEnd(""), "closed");
  };

  useLayoutEffect(() => {
    if (menu !== "typing") input.current?.setSelectionRange(draft.caret, draft.caret);
  }, [draft]);
  // Agent files may have changed since the menu was last open.
  const listsAgents =
    menu === "button" || (menu === "typing" && draft.text[draft.caret - 1] === "@");
  useEffect(() => {
    if (listsAgents) send({ type: "listAgents" });
  }, [listsAgents]);
  useEffect(() => {
    const focus = () => {
      if (document.activeElement === document.body) input.current?.focus();
    };
    if (document.hasFocus()) focus();
    addEventListener("focus", focus);
    return () => removeEventListener("focus", focus);
  }, []);

  useEffect(() => {
    const receive = ({ data }: MessageEvent<ToPage>) => {
      if (data.type === "bestOf") setIsBestOf(true);
      if (data.type !== "unsent") return;
      edit(atEnd([data.text, host.getState()].filter(Boolean).join("\n")), "closed");
    };
    addEventListener("message", receive);
    return () => removeEventListener("message", receive);
  }, []);

  /** What a key does, if it does not just type. */
  const meaning = ({ key, shiftKey, isComposing }: KeyboardEvent): (() => void) | undefined => {
    if (isComposing || shiftKey) return undefined;
    if (current) {
      const move = (by: number) => () => setPlace((place + by + offered.length) % offered.length);
      if (key === "ArrowDown") return move(1);
      if (key === "ArrowUp") return move(-1);
      if (key === "Enter" || key === "Tab") return () => edit(current.draft, "closed");
      if (key === "Escape") return () => setMenu("closed");
    }
    if (key === "Enter") return submit;
    if (key === "Escape" && status.phase === "running") return () => send({ type: "interrupt" });
    if (key !== "ArrowUp" || draft.text) return undefined;
    const last = entries.findLast((entry) => entry.kind === "prompt" && entry.agent === MAIN);
    return last?.kind === "prompt" ? () => edit(atEnd(last.text), "closed") : undefined;
  };

  return (
    <div class="composer">
      {current && (
        <Menu offered={offered} current={current} choose={(it) => edit(it.draft, "closed")} />
      )}
      {status.queued.map((text) => (
        <div class="quiet small clipped">Queued: {text}</div>
      ))}
      {isBestOf && <BestOfFields wanted={bestOf} change={setBestOf} submit={submit} />}
      <div class="chips">
        {attachments.map(({ id, icon, label }) => {
          const isKept = !removed.includes(id);
          return (
            <button
              key={id}
              class={isKept ? "chip" : "chip removed"}
              aria-label={`${isKept ? "Remove" : "Attach"} ${label}`}
              title={isKept ? "Goes with the prompt. Click to remove" : "Left out. Click to attach"}
              onClick={() =>
                setRemoved(isKept ? [...removed, id] : removed.filter((it) => it !== id))
              }
            >
              <Icon name={icon} />
              <span class="clipped">{label}</span>
              <Icon name={isKept ? "close" : "add"} />
            </button>
          );
        })}
      </div>
      <textarea
        ref={input}
        aria-label="Prompt"
        aria-autocomplete="list"
        aria-controls="menu"
        aria-activedescendant={current && `option-${offered.indexOf(current)}`}
        placeholder={
          isBestOf ? "The task for each attempt" : "Ask anything. @ names a subagent, / a command"
        }
        value={draft.text}
        onInput={({ currentTarget: { value, selectionStart } }) =>
          edit({ text: value, caret: selectionStart }, "typing")
        }
        onBlur={() => setMenu("closed")}
        onClick={() => setMenu("closed")}
        onKeyDown={(event) => {
          const act = meaning(event);
          if (act) event.preventDefault();
          act?.();
        }}
      />
      <div class="toolbar">
        <button
          class="flat"
          aria-haspopup="listbox"
          disabled={status.agents.length === 0}
          onMouseDown={(event) => event.preventDefault()}
          onClick={() => {
            edit(caretNow(), menu === "button" ? "closed" : "button");
            input.current?.focus();
          }}
        >
          <Icon name="add" />
          Add subagent
        </button>
        <Modes modes={status.modes} />
        <button
          class="flat clipped"
          aria-label="Best of several"
          aria-pressed={isBestOf}
          title="Best of several: make attempts at once, and compare them"
          onClick={() => setIsBestOf(!isBestOf)}
        >
          <Icon name="layers" />
          <span class="clipped">Best of</span>
        </button>
        {status.phase === "running" ? (
          <button
            aria-label="Stop all"
            title="Stop all. Esc interrupts only the main agent"
            onClick={() => send({ type: "cancel" })}
          >
            <Icon name="debug-stop" />
          </button>
        ) : (
          <button
            class="primary"
            aria-label="Send"
            title="Send (Enter)"
            disabled={!canSend}
            onClick={submit}
          >
            <Icon name="arrow-up" />
          </button>
        )}
      </div>
    </div>
  );
}

function BestOfFields(props: { wanted: BestOf; change: (to: BestOf) => void; submit: () => void }) {
  const { wanted, change, submit } = props;
  const field = (name: keyof BestOf, label: string, placeholder: string) => (
    <label>
      {label}
      <input
        type="text"
        required
        placeholder={placeholder}
        value={wanted[name]}
        onInput={(event) => change({ ...wanted, [name]: event.currentTarget.value })}
        onKeyDown={({ key, isComposing }) => {
          if (key === "Enter" && !isComposing) submit();
        }}
      />
    </label>
  );
  return (
    <div class="best-of small">
      {field("attempts", "Attempts", "A number, or models: sonnet,codex")}
      {field("check", "Check", "A command that must pass, such as npm test")}
      <p class="quiet">
        Each works on its own branch. Name models, as in sonnet,opus, to compare them.
      </p>
    </div>
  );
}

function Menu(props: {
  offered: Suggestion[];
  current: Suggestion;
  choose: (it: Suggestion) => void;
}) {
  const { offered, current, choose } = props;
  const selected = useRef<HTMLLIElement>(null);
  useLayoutEffect(() => {
    selected.current?.scrollIntoView({ block: "nearest" });
  }, [current.label]);
  return (
    // The input keeps the focus, so that the keys go on working.
    <ul
      id="menu"
      role="listbox"
      aria-label="Suggestions"
      onMouseDown={(event) => event.preventDefault()}
    >
      {offered.map((it, place) => (
        <li
          id={`option-${place}`}
          key={it.label}
          role="option"
          ref={it === current ? selected : undefined}
          aria-selected={it === current}
          title={it.detail}
          onClick={() => choose(it)}
        >
          <div class="row">
            <strong class="clipped">{it.label}</strong>
            <span class="status small">{it.note}</span>
          </div>
          <div class="detail clipped small">{it.detail}</div>
        </li>
      ))}
    </ul>
  );
}

function Modes({ modes }: { modes: Status["modes"] }) {
  if (!modes) return null;
  return (
    <select
      aria-label="Permission mode"
      value={modes.currentModeId}
      onChange={(event) => send({ type: "mode", mode: event.currentTarget.value })}
    >
      {modes.availableModes.map(({ id, name, description }) => (
        <option value={id} title={description ?? ""}>
          {name}
        </option>
      ))}
    </select>
  );
}
