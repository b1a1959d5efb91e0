// Markdown is drawn from its tokens, as elements and text. Nothing is ever parsed as HTML.

import markdownIt, { type Token } from "markdown-it";
import { type ComponentChildren, h } from "preact";
import { useMemo } from "preact/hooks";
import { isInReference, pieces, place, reference } from "../shared/references.ts";
import { FileLink } from "./controls.tsx";

const parser = markdownIt({ html: false, linkify: true });
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
parser.inline.ruler.before("emphasis", "underscore_in_file", (state, silent) => {
  if (state.src[state.pos] !== "_" || !isInReference(state.src, state.pos)) return false;
  if (!silent) state.pending += "_";
  state.pos++;
  return true;
});

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{draw(parser.parse(text, {}).values())}</div>, [text]);
}

/** Draws tokens up to the one that closes the present element. */
function draw(tokens: Iterator<Token, undefined>, inLink = false): ComponentChildren[] {
  const drawn: ComponentChildren[] = [];
  for (let token = tokens.next().value; token && token.nesting >= 0; token = tokens.next().value) {
    if (token.nesting === 0) drawn.push(leaf(token, inLink));
    else drawn.push(element(token, draw(tokens, inLink || token.tag === "a")));
  }
  return drawn;
}

function element(token: Token, children: ComponentChildren): ComponentChildren {
  if (token.hidden) return children;
  if (token.tag === "a") return link(String(token.attrGet("href")), children);
  return h(token.tag, token.tag === "ol" ? { start: token.attrGet("start") } : null, children);
}

function leaf(token: Token, inLink: boolean): ComponentChildren {
  const text = token.content;
  switch (token.type) {
    case "inline":
      return draw((token.children ?? []).values());
    case "fence":
    case "code_block":
      return <pre>{text}</pre>;
    case "code_inline": {
      const [file, code] = [inLink ? undefined : reference(text), <code>{text}</code>];
      return file ? <FileLink file={file}>{code}</FileLink> : code;
    }
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    // Loading a picture would tell its server whatever the model put in the address.
    case "image":
      return link(String(token.attrGet("src")), text || "picture");
    default:
      if (inLink) return text;
      return pieces(text).map((piece) =>
        piece.file ? <FileLink file={piece.file}>{piece.text}</FileLink> : piece.text,
      );
  }
}

function link(address: string, children: ComponentChildren): ComponentChildren {
  if (/^https?:\/\//i.test(address)) {
    return (
      <a href={address} title={address}>
        {children}
      </a>
    );
  }
  const file = place(parser.normalizeLinkText(address));
  return /^#|:/.test(file.path) ? children : <FileLink file={file}>{children}</FileLink>;
}
