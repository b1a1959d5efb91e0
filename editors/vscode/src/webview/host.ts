// The page's line to the extension, and the state that comes down it.

import { createContext } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Attachment, Entry, FromPage, Status, ToPage } from "../shared/state.ts";
import { MAIN } from "../shared/state.ts";

export interface State {
  entries: Entry[];
  status: Status;
  attachments: Attachment[];
}

/** Its stored state is the unsent prompt. */
export const host = acquireVsCodeApi<string>();

export const send = (message: FromPage) => host.postMessage(message);

/** The agent whose text is being drawn, in whose folder its paths are meant. */
export const Author = createContext(MAIN);

export function useHostState(): State | undefined {
  const [entries, setEntries] = useState(new Map<string, Entry>());
  const [status, setStatus] = useState<Status>();
  const [attachments, setAttachments] = useState<Attachment[]>([]);
  useEffect(() => {
    const receive = ({ data }: MessageEvent<ToPage>) => {
      if (data.type === "status") setStatus(data.status);
      if (data.type === "attachments") setAttachments(data.attachments);
      if (data.type === "entries") {
        const changed = data.entries.map((entry) => [entry.id, entry] as const);
        setEntries((earlier) => new Map([...(data.isWhole ? [] : earlier), ...changed]));
      }
    };
    addEventListener("message", receive);
    send({ type: "ready" });
    return () => removeEventListener("message", receive);
  }, []);
  return status && { entries: [...entries.values()], status, attachments };
}
