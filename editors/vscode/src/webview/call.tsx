// A tool call, with its output or its change.

import type * as acp from "@agentclientprotocol/sdk";
import { diffLines } from "diff";
import { useMemo, useState } from "preact/hooks";
import { FileLink, Icon } from "./controls.tsx";
import { Markdown } from "./markdown.tsx";

const ICONS: Partial<Record<acp.ToolKind, string>> = {
  read: "file",
  edit: "edit",
  search: "search",
  execute: "terminal",
  fetch: "globe",
};

export function Call({ call }: { call: acp.ToolCallUpdate }) {
  const [isOpen, setOpen] = useState(false);
  const file = call.locations?.[0];
  const [tool, ...rest] = (call.title ?? "").split(" ");
  const subject = rest.join(" ");
  const icon = call.status === "in_progress" ? "loading~spin" : ICONS[call.kind ?? "other"];
  return (
    <details class="call" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary title={call.title ?? ""}>
        <Icon name={icon ?? "tools"} />
        <span class="clipped">
          {tool}{" "}
          {file ? (
            <FileLink file={{ path: file.path, line: file.line ?? undefined }}>{subject}</FileLink>
          ) : (
            subject
          )}
        </span>
        {call.status === "failed" && <span class="bad">failed</span>}
      </summary>
      {isOpen && <CallContent content={call.content ?? []} />}
    </details>
  );
}

export function CallContent({ content }: { content: acp.ToolCallContent[] }) {
  return content.map((part) => {
    if (part.type === "diff") return <Diff before={part.oldText ?? ""} after={part.newText} />;
    if (part.type !== "content" || part.content.type !== "text") return null;
    return <Markdown text={part.content.text} />;
  });
}

function Diff({ before, after }: { before: string; after: string }) {
  const parts = useMemo(() => diffLines(before, after), [before, after]);
  return (
    <pre class="diff">
      {parts.map(({ added, removed, value }) => {
        const sign = added ? "+" : removed ? "-" : " ";
        const lines = value.replace(/\n$/, "").split("\n");
        const text = lines.map((line) => `${sign} ${line}`).join("\n");
        return <div class={added ? "added" : removed ? "removed" : ""}>{text}</div>;
      })}
    </pre>
  );
}
