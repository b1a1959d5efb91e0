// An approval, or a question from the main agent, answered where it stands.

import { useEffect, useState } from "preact/hooks";
import { MAIN, type Question } from "../shared/state.ts";
import { CallContent } from "./call.tsx";
import { Icon } from "./controls.tsx";
import { send } from "./host.ts";

/** A form takes no answer for this long after the questions, and so their places, have changed. */
const SETTLING_MS = 500;

export function Questions({ agent, all }: { agent: string; all: Question[] }) {
  const present = all.map((it) => it.id).join();
  const [settled, setSettled] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setSettled(present), SETTLING_MS);
    return () => clearTimeout(timer);
  }, [present]);
  const own = all.filter((it) => it.agent === agent);
  return own.map((it) => <Form key={it.id} question={it} isReady={settled === present} />);
}

function Form({ question, isReady }: { question: Question; isReady: boolean }) {
  const { id, agent, agentName, title, content, options, choice, isCommand, unsaved } = question;
  const [typed, setTyped] = useState("");
  const [ticked, setTicked] = useState<string[]>([]);
  const answer = (option: string, text?: string) =>
    send({ type: "answer", question: id, option, text: text?.trim() || undefined });
  // The last option refuses, and carries whatever the user has to say.
  const refusal = options.at(-1)?.optionId ?? "";
  const ownWords = [...ticked, typed].filter(Boolean).join(", ");
  const toggle = (name: string) =>
    setTicked(ticked.includes(name) ? ticked.filter((it) => it !== name) : [...ticked, name]);
  const who = agent === MAIN ? "Deputize" : agentName;

  return (
    <section class="question" tabIndex={-1} aria-label={`${who} asks: ${title}`}>
      <div class="row" role="alert">
        <Icon name={choice ? "question" : "shield"} tone="warning" />
        <strong>
          {choice ? title : isCommand ? `${who} asks to run` : `${who} asks: ${title}`}
        </strong>
      </div>
      <div class="evidence" tabIndex={0}>
        <CallContent content={content} />
      </div>
      {unsaved.length > 0 && (
        <div class="warning small">Allowing saves your changes to {unsaved.join(", ")} first.</div>
      )}
      <div class="buttons">
        {options.map(({ optionId, name, kind }) =>
          choice?.multiple && optionId !== refusal ? (
            <label class="row">
              <input
                type="checkbox"
                checked={ticked.includes(name)}
                onChange={() => toggle(name)}
              />
              {name}
            </label>
          ) : (
            <button
              class={kind === "allow_once" && !choice ? "primary" : kind}
              aria-disabled={!isReady}
              onClick={({ detail }) => {
                // The second half of a double click was meant for the form that was here before.
                if (isReady && detail < 2) answer(optionId, choice ? undefined : typed);
              }}
            >
              {name}
            </button>
          ),
        )}
        {choice && ownWords && (
          <button class="primary" onClick={() => answer(refusal, ownWords)}>
            Answer
          </button>
        )}
      </div>
      <input
        type="text"
        aria-label={choice ? "Your own answer" : "A note for the agent"}
        placeholder={choice ? "Or type your own answer" : "A note for the agent. Enter refuses"}
        value={typed}
        onInput={(event) => setTyped(event.currentTarget.value)}
        onKeyDown={({ key, isComposing }) => {
          if (key === "Enter" && !isComposing && ownWords.trim()) answer(refusal, ownWords);
        }}
      />
    </section>
  );
}
