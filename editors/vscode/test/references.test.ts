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
