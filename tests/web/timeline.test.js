import assert from "node:assert/strict";
import { test } from "node:test";

import { SourceText, Timeline } from "../../src/legato/server/web/client/timeline.js";

const word = (text, at, start) => ({ text, span: [at, at + text.length], start, end: start + 0.2 });
const heard = (timeline, position) => timeline.advance(position).words.map(({ text }) => text);

test("each word is given once, when it starts, and none is passed over", () => {
  const timeline = new Timeline();
  timeline.update({ words: [word("a", 0, 0.1), word("b", 2, 0.3), word("c", 4, 0.5)], visemes: [] });
  assert.deepEqual(
    [0.09, 0.1, 0.2, 9].map((position) => heard(timeline, position)),
    [[], ["a"], [], ["b", "c"]],
  );
});

test("a timing replaces what came before from its first start on", () => {
  const timeline = new Timeline();
  timeline.update({ words: [word("a", 0, 0), word("b", 2, 0.3), word("c", 4, 0.5)], visemes: [] });
  timeline.update({ words: [word("b", 2, 0.3), word("c", 4, 0.9)], visemes: [] });
  assert.deepEqual(
    [0.6, 0.9].map((position) => heard(timeline, position)),
    [["a", "b"], ["c"]],
  );
});

test("a correction does not announce a word again, and an empty timing changes nothing", () => {
  const timeline = new Timeline();
  timeline.update({ words: [word("a", 0, 0), word("b", 2, 0.2)], visemes: [] });
  heard(timeline, 0.25);
  timeline.update({ words: [word("a", 0, 0), word("b", 2, 0.4), word("c", 4, 0.6)], visemes: [] });
  timeline.update({ words: [], visemes: [] });
  assert.deepEqual(heard(timeline, 1), ["c"]);
});

test("the mouth takes the latest shape, and closes in a gap", () => {
  const timeline = new Timeline();
  const shapes = [
    ["PP", 0, 0.1],
    ["aa", 0.1, 0.2],
    ["E", 0.2, 0.3],
    ["O", 0.6, 0.7],
  ];
  timeline.update({ words: [], visemes: shapes.map(([name, start, end]) => ({ name, start, end })) });
  const seen = [0.05, 0.06, 0.25, 0.4, 0.5, 0.65, 0.8].map(
    (position) => timeline.advance(position).viseme?.name,
  );
  assert.deepEqual(seen, ["PP", undefined, "E", "sil", undefined, "O", "sil"]);
});

test("spans count code points, and ranges index the string", () => {
  const source = new SourceText();
  source.append("😀 𠮷野");
  source.append("家 ok");
  const slices = [
    [2, 5],
    [6, 8],
    [0, 1],
  ].map((span) => source.text.slice(...source.range(span)));
  assert.deepEqual(slices, ["𠮷野家", "ok", "😀"]);
});
