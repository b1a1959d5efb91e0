import type { ComponentChildren } from "preact";
import { useContext } from "preact/hooks";
import type { Reference } from "../shared/references.ts";
import type { FromPage } from "../shared/state.ts";
import { Author, send } from "./host.ts";

/** Takes the names that VS Code's own icons have, such as `loading~spin`. */
export function Icon({ name, tone = "" }: { name: string; tone?: string }) {
  const classes = `codicon codicon-${name.replace("~", " codicon-modifier-")} ${tone}`;
  return <span class={classes} aria-hidden="true" />;
}

export function Action(props: { icon: string; does: FromPage; children: string }) {
  return (
    <button class="flat" onClick={() => send(props.does)}>
      <Icon name={props.icon} />
      {props.children}
    </button>
  );
}

export function FileLink({ file, children }: { file: Reference; children: ComponentChildren }) {
  const agent = useContext(Author);
  const open = (event: Event) => {
    event.preventDefault();
    event.stopPropagation();
    send({ type: "open", agent, ...file });
  };
  return (
    <a href="#" title={`Open ${file.path}`} onClick={open}>
      {children}
    </a>
  );
}
