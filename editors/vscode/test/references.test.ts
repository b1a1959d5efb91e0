import assert from "node:assert/strict";
import { test } from "node:test";
import { pieces, reference } from "../src/shared/references.ts";

test("a code span names a file by its folder, line or ending", () => {
  assert.deepEqual(reference("src/a.rs:12-20"), { path: "src/a.rs", line: 12 });
  assert.deepEqual(reference("a.zig#L3"), { path: "a.zig", line: 3 });
  assert.deepEqual(reference("Cargo.toml"), { path: "Cargo.toml" });
  for (const other of ["self.name", "1.2.3", "cat a/b.rs", "https://example.com/a.rs", ""]) {
    assert.equal(reference(other), undefined, other);
  }
});

test("prose keeps every character, and only paths become links", () => {
  const text = "Node.js fails (see src/é.js:3), and/or 1.5/2.0 in lib/b.py.";
  const found = pieces(text);
  assert.equal(found.map((piece) => piece.text).join(""), text);
  assert.deepEqual(
    found.flatMap((piece) => piece.file ?? []),
    [{ path: "src/é.js", line: 3 }, { path: "lib/b.py" }],
  );
});

test("the names that frameworks give files are linked whole, and addresses are not", () => {
  const paths = ["app/[id]/page.tsx", "app/(shop)/page.tsx", "src/+page.svelte", "Makefile"];
  for (const path of [...paths, "src/__init__.py", "(shop)/page.tsx", "index.js"]) {
    assert.deepEqual(reference(`${path}:15`), { path, line: 15 });
    const text = `See (${path}:15), or [${path}:15].`;
    assert.equal(
      pieces(text)
        .map((piece) => piece.text)
        .join(""),
      text,
    );
    assert.deepEqual(
      pieces(text).flatMap((piece) => piece.file?.path ?? []),
      [path, path],
    );
  }
  assert.deepEqual(reference("docs/my notes.md:18"), { path: "docs/my notes.md", line: 18 });
  for (const other of [
    "example.com:8080",
    "localhost:8080",
    "example.com/a.html",
    "cat a/b.rs:3",
  ]) {
    assert.equal(reference(other), undefined, other);
  }
});
