import assert from "node:assert/strict";
import { test } from "node:test";

import { KEPT_SECONDS, Outbox } from "../../src/legato/server/web/client/outbox.js";
import { SeenItems } from "../../src/legato/server/web/client/seen-items.js";

const FRAMES_PER_SECOND = 31;
const say = (text) => ({ type: "say", text });
const frames = (count) => Array.from({ length: count }, (_, at) => new Int32Array([at]).buffer);

function holding(...entries) {
  const outbox = new Outbox();
  for (const entry of entries) outbox.add(entry);
  return outbox;
}

test("wherever the link breaks, the server takes each message once and in order", () => {
  const all = [say("a"), ...frames(3), { type: "submit" }, say("b")];
  for (let first = 0; first <= all.length; first++) {
    for (let second = 0; second <= all.length - first; second++) {
      const outbox = holding(...all);
      const taken = outbox.take().slice(0, first);
      outbox.acknowledge(first >> 1);
      outbox.resume(taken.length);
      taken.push(...outbox.take().slice(0, second));
      outbox.resume(taken.length);
      assert.deepEqual([...taken, ...outbox.take()], all);
    }
  }
});

test("only the oldest audio is dropped in a long outage, and the count stays right", () => {
  const outbox = holding(say("a"), ...frames(5));
  outbox.take();
  const later = frames(KEPT_SECONDS * FRAMES_PER_SECOND);
  for (const entry of [say("b"), ...later]) outbox.add(entry);
  outbox.resume(3);
  assert.deepEqual(outbox.take(), [say("b"), ...later]);
});

test("a new session gets the turns that were not stored, the results and a second of audio", () => {
  const audio = frames(100);
  const result = { type: "tool_result", call_id: "1" };
  const outbox = holding(say("yes"), say("yes"), ...audio, { type: "submit" }, { type: "interrupt" }, result);
  outbox.confirm(() => true);
  assert.equal(outbox.take().length, 105);
  outbox.confirm(({ text }) => text === "yes");
  assert.equal(outbox.restart(), true);
  assert.deepEqual(outbox.take(), [say("yes"), ...audio.slice(-FRAMES_PER_SECOND), result]);
});

test("what was stored while the link was down is found, also when it repeats an earlier turn", () => {
  const user = (content) => ({ type: "message", role: "user", content });
  const call = { type: "tool_call", call_id: "1" };
  const result = { type: "tool_result", call_id: "1" };
  const seen = new SeenItems([user("yes")]);
  seen.addTurn("a flight to", false);
  seen.addTurn("Oslo", true);
  assert.deepEqual([seen.addTool(call), seen.addTool(call)], [true, false]);
  const reply = { type: "message", role: "assistant", content: "Done" };
  const stored = [user("yes"), user("a flight to Oslo"), call, result, reply, user("yes")];
  assert.deepEqual(seen.missedOf(stored), [result, user("yes")]);
});
