// One file's change in a narrow column, with the words that differ marked.

import { diffWordsWithSpace, structuredPatch } from "diff";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import type { Change } from "../shared/state.ts";

/** A change that takes longer to compare is left to the diff editor. */
const PATIENCE_MS = 500;
/** Two lines that differ in more words than this are not marked. */
const MOST_EDITS = 12;
const TONES: Record<string, string> = { "+": "added", "-": "removed" };

export function Hunks({ before, after, modes }: Change) {
  const hunks = useMemo(() => {
    const options = { context: 3, timeout: PATIENCE_MS };
    const patch = structuredPatch("", "", before ?? "", after ?? "", "", "", options);
    return patch?.hunks.map(({ lines, newStart }) => <Hunk lines={lines} first={newStart} />);
  }, [before, after]);
  const notes = [
    before === null && "New file",
    after === null && "Deleted",
    modes && `Mode ${modes.before} → ${modes.after}`,
    !hunks && "Too large to show here. Review has it",
  ];
  return (
    <>
      {notes.map((note) => note && <p class="quiet small">{note}</p>)}
      {hunks}
    </>
  );
}

function Hunk({ lines, first }: { lines: string[]; first: number }) {
  const texts: ComponentChildren[] = lines.map((line) => line.slice(1));
  const signs = lines.map((line) => line[0]).join("");
  // Where as many lines come as go, each is taken to replace the one in its place.
  for (const { index, 1: gone = "", 2: come = "" } of signs.matchAll(/(-+)(\+*)/g)) {
    if (gone.length !== come.length) continue;
    for (let old = index; old < index + gone.length; old++) {
      const [from = "", to = ""] = [lines[old]?.slice(1), lines[old + gone.length]?.slice(1)];
      const words = diffWordsWithSpace(from, to, { maxEditLength: MOST_EDITS });
      if (!words) continue;
      const without = (other: "added" | "removed") =>
        words
          .filter((word) => !word[other])
          .map(({ added, removed, value }) => (added || removed ? <mark>{value}</mark> : value));
      [texts[old], texts[old + gone.length]] = [without("added"), without("removed")];
    }
  }
  let number = first;
  return (
    <pre class="diff">
      {texts.map((text, place) => {
        const sign = signs.charAt(place);
        return (
          <div class={TONES[sign]}>
            <span class="gutter">
              {" +".includes(sign) && number++} {sign}
            </span>
            <span>{text}</span>
          </div>
        );
      })}
    </pre>
  );
}
