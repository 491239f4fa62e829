import assert from "node:assert/strict";
import { test } from "node:test";

import { LinkWatch, ReservePolicy } from "../../src/legato/server/web/client/reserve.js";

function after(arrivals, endsInPause = false) {
  const policy = new ReservePolicy("balanced");
  for (const time of arrivals) policy.arrived(time, 0.1, endsInPause);
  return policy;
}

test("the reserve is a preset or milliseconds", () => {
  const targets = ["lowest", "balanced", "steady", 0, 750].map((setting) =>
    new ReservePolicy(setting).target(0),
  );
  assert.deepEqual(targets, [0.02, 0.06, 0.3, 0, 0.75]);
  for (const setting of ["fast", "toString", -1, 5000, NaN]) {
    assert.throws(() => new ReservePolicy(setting), /lowest, balanced, steady or 0 to 1500 milliseconds/);
  }
});

test("audio that is on time, or paced after a burst, leaves the reserve alone", () => {
  assert.equal(after([0, 0.09, 0.19, 0.29]).target(0.3), 0.06);
  assert.equal(after([...Array(20).fill(0), 0.5, 0.5, 1.0]).target(1), 0.06);
});

test("late audio grows the reserve past its lateness, and a calm link shrinks it again", () => {
  const policy = after([0, 0.1, 0.4]);
  assert.ok(policy.target(0.4) > 0.06 + 0.2);
  assert.ok(policy.target(300) < 0.061);
});

test("the reserve stays under what the server will send ahead", () => {
  assert.equal(after([0, 60]).target(60), 1.5);
});

test("waiting for text, or for the next stream, is not jitter", () => {
  assert.equal(after([0, 5], true).target(5), 0.06);
  const policy = after([0]);
  policy.restart();
  policy.arrived(9, 0.1, false);
  assert.equal(policy.target(9), 0.06);
});

test("a slow answer raises the reserve before any audio, within a bound", () => {
  const policy = new ReservePolicy(50);
  policy.roundTrip(10);
  assert.equal(policy.target(0), 0.2);
});

function slow(levels, step = 0.1) {
  const watch = new LinkWatch();
  let underruns = 0;
  return levels.some((level, at) => {
    if (level === 0 && levels[at - 1] > 0) underruns++;
    return watch.observe(at * step, level, underruns);
  });
}

test("a link is slow when the reserve keeps falling under 100 ms, or stays there", () => {
  assert.ok(slow([0.3, 0.05, 0.3, 0.05, 0.3, 0.05]));
  assert.ok(slow([0.3, 0.05, 0, 0.8, 0.05]));
  assert.ok(slow(Array(35).fill(0.08)));
});

test("a low start, one stall, a wobble at the line and rare falls are no slow link", () => {
  assert.ok(!slow([0.06, 0.05, 0.4, 2, 2]));
  assert.ok(!slow([2, 0.05, 0, 0, 0, 0, 2]));
  assert.ok(!slow([0.3, 0.09, 0.11, 0.09, 0.11, 0.09]));
  assert.ok(!slow([0.3, 0.05, 0.3, 0.05, 0.3, 0.05], 30));
});
