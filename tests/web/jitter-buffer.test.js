import assert from "node:assert/strict";
import { test } from "node:test";

import {
  Backlog,
  HIGH_MARK,
  JitterBuffer,
  LOW_MARK,
} from "../../src/legato/server/web/client/jitter-buffer.js";

const RATE = 24000;
const BLOCK = 128;
const FADE = 120;

const samplesIn = (seconds) => Math.round(seconds * RATE);
/** Never near zero, and never the same twice, so that a loss, a repeat or a dead stop shows. */
const speech = (seconds) =>
  Float32Array.from({ length: samplesIn(seconds) }, (_, i) => 0.5 + 0.2 * Math.sin(i / 40 + (i / 3000) ** 2));
const pause = (seconds) => new Float32Array(samplesIn(seconds));
const concat = (...parts) =>
  new Float32Array(
    Uint8Array.from(Buffer.concat(parts.map((part) => Buffer.from(part.slice().buffer)))).buffer,
  );
const voiced = (samples) => [...samples].filter((sample) => sample !== 0);
const largestStep = (samples) =>
  samples.reduce((most, x, i) => Math.max(most, Math.abs(x - (samples[i - 1] ?? x))), 0);
const sum = (samples) => samples.reduce((total, sample) => total + sample, 0);

function started(reserve = 0.06) {
  const buffer = new JitterBuffer(RATE);
  buffer.begin();
  buffer.reserve = samplesIn(reserve);
  return buffer;
}

function render(buffer, seconds) {
  const output = new Float32Array(Math.ceil(samplesIn(seconds) / BLOCK) * BLOCK).fill(NaN);
  for (let at = 0; at < output.length; at += BLOCK) buffer.render(output.subarray(at, at + BLOCK));
  return output;
}

/** The lengths, in seconds, of the silences between sounds. */
function gaps(samples) {
  const marks = [...samples].map((sample) => (sample ? "x" : "0")).join("");
  return [...marks.matchAll(/(?<=x)0+(?=x)/g)].map(([run]) => run.length / RATE);
}

test("a stream that keeps up is played sample for sample, pauses and all", () => {
  const buffer = started();
  const sent = concat(speech(1), pause(0.3), speech(1));
  buffer.write(sent);
  buffer.end(false);
  assert.deepEqual(render(buffer, 2.4).slice(0, sent.length), sent);
  assert.deepEqual([buffer.state, buffer.position, buffer.underruns], ["finished", sent.length, 0]);
});

test("playing starts once the reserve is there", () => {
  const buffer = started(0.3);
  buffer.write(speech(0.2));
  assert.equal(voiced(render(buffer, 0.1)).length, 0);
  buffer.write(speech(0.1));
  assert.notEqual(render(buffer, 0.01)[0], 0);
});

test("less than the reserve is played after waiting as long as the reserve", () => {
  const buffer = started(0.3);
  render(buffer, 6);
  buffer.write(speech(0.1));
  const first = render(buffer, 0.5).findIndex((sample) => sample !== 0);
  assert.ok(Math.abs(first - samplesIn(0.3)) <= BLOCK);
});

test("an empty stream finishes", () => {
  const buffer = started();
  buffer.end(false);
  render(buffer, 0.01);
  assert.equal(buffer.state, "finished");
});

test("an underrun is faded out and in, and the two fades add up to what was sent", () => {
  const buffer = started();
  const sent = speech(0.4);
  const dry = samplesIn(0.2) - FADE;
  buffer.write(sent.subarray(0, samplesIn(0.2)));
  const before = render(buffer, 0.5);
  buffer.write(sent.subarray(samplesIn(0.2)));
  const after = render(buffer, 0.15);
  assert.equal(buffer.underruns, 1);
  assert.ok(largestStep(concat(before, after)) < 0.015);
  after.forEach((sample, i) => assert.ok(Math.abs(sample + before[dry + i] - sent[dry + i]) < 1e-6));
});

test("after an underrun the buffer fills before it goes on", () => {
  const buffer = started(0.2);
  buffer.write(speech(0.2));
  render(buffer, 1);
  buffer.write(speech(0.05));
  assert.equal(voiced(render(buffer, 0.1)).length, 0);
});

test("time lost in speech is made up in later pauses, and no more than that", () => {
  const buffer = started();
  buffer.write(speech(0.1));
  const lost = render(buffer, 0.4).length / RATE - 0.1;
  const rest = concat(speech(0.2), pause(0.2), speech(0.2), pause(0.5), speech(0.2), pause(0.2), speech(0.2));
  buffer.write(rest);
  buffer.end(false);
  const played = render(buffer, 2);
  const [first, second, third] = gaps(played);
  assert.deepEqual(voiced(played).slice(FADE), voiced(rest));
  assert.ok(first >= 0.07 && first < 0.08, `${first}`);
  assert.ok(Math.abs(0.7 - first - second - lost) < 0.001);
  assert.equal(third, 0.2);
});

test("the short silence of a stop consonant is never cut", () => {
  const buffer = started();
  buffer.write(speech(0.1));
  render(buffer, 1);
  buffer.write(concat(speech(0.1), pause(0.06), speech(0.5)));
  assert.deepEqual(gaps(render(buffer, 0.5)), [0.06]);
});

test("catching up never eats into the reserve", () => {
  const buffer = started(0.5);
  buffer.write(speech(0.5));
  render(buffer, 2);
  buffer.write(concat(speech(0.1), pause(0.3), speech(0.1)));
  assert.deepEqual(gaps(render(buffer, 0.48)), [0.3]);
});

test("running dry in a pause is no underrun, and costs later pauses nothing", () => {
  const buffer = started();
  buffer.write(concat(speech(0.1), pause(0.1)));
  render(buffer, 3);
  buffer.write(concat(speech(0.2), pause(0.3), speech(0.5)));
  assert.deepEqual(gaps(render(buffer, 0.8)), [0.3]);
  assert.equal(buffer.underruns, 0);
});

test("a stretched pause that arrives late is not waited through twice", () => {
  const buffer = started();
  buffer.write(concat(speech(0.1), pause(0.1)));
  render(buffer, 1.2);
  buffer.write(concat(pause(0.8), speech(0.5)));
  assert.ok(render(buffer, 0.2).findIndex((sample) => sample !== 0) < samplesIn(0.03));
});

test("a hold keeps its place, and is not made up for", () => {
  const buffer = started();
  const sent = concat(speech(0.3), pause(0.3), speech(0.3));
  buffer.write(sent);
  buffer.end(false);
  const before = render(buffer, 0.1);
  buffer.hold();
  const held = render(buffer, 1);
  assert.deepEqual([buffer.position, voiced(held).length], [before.length, FADE]);
  buffer.resume();
  const after = render(buffer, 1);
  assert.deepEqual(after.slice(FADE, sent.length - before.length), sent.slice(before.length + FADE));
  assert.ok(largestStep(concat(before, held, after.slice(0, 1000))) < 0.015);
});

test("a new stream fades the old one out, and has none of its samples", () => {
  const buffer = started();
  buffer.write(speech(2));
  const before = render(buffer, 0.1);
  buffer.begin();
  buffer.write(new Float32Array(2400).fill(-0.25));
  buffer.end(false);
  const after = render(buffer, 1);
  assert.ok(largestStep(concat(before, after.slice(0, FADE))) < 0.015);
  assert.deepEqual(voiced(after.slice(FADE)), Array(2400).fill(-0.25));
});

test("a stream that broke off ends in a fade", () => {
  const buffer = started();
  buffer.write(speech(0.1));
  buffer.end(true);
  assert.ok(largestStep(render(buffer, 0.2)) < 0.015);
  assert.equal(buffer.state, "finished");
});

test("the ring refuses to overwrite", () => {
  const buffer = started();
  buffer.write(speech(HIGH_MARK));
  assert.throws(() => buffer.write(speech(0.001)), RangeError);
});

test("feeding stops at the high mark and starts again only at the low one", () => {
  const backlog = new Backlog(RATE);
  const taken = (position) => sum(backlog.take(samplesIn(position)).map((block) => block.length)) / RATE;
  backlog.add(speech(10));
  assert.equal(taken(0), HIGH_MARK);
  assert.equal(taken(HIGH_MARK - LOW_MARK - 0.01), 0);
  assert.equal(taken(HIGH_MARK - LOW_MARK), HIGH_MARK - LOW_MARK);
});

test("under any arrivals, holds and block sizes, no speech is lost and nothing clicks", () => {
  for (let seed = 1; seed <= 20; seed++) {
    let state = seed;
    const random = (most) => (state = (state * 48271) % 2147483647) % most;
    const shaped = speech(1).map((x, i) => x * Math.min(1, i / 200, (RATE - i) / 200));
    const sent = concat(
      ...Array(6)
        .fill([shaped, pause(0.2)])
        .flat(),
    );
    const [buffer, backlog, blocks] = [started(random(300) / 1000), new Backlog(RATE), []];
    while (buffer.state !== "finished") {
      const size = random(200) === 0 ? 150_000 : random(3000);
      if (random(8) === 0) backlog.add(sent.slice(backlog.total, backlog.total + size));
      for (const block of backlog.take(buffer.position)) buffer.write(block);
      if (backlog.total === sent.length && backlog.empty) buffer.end(false);
      if (random(50) === 0) buffer.hold();
      else if (random(5) === 0) buffer.resume();
      blocks.push(new Float32Array(BLOCK << random(4)));
      buffer.render(blocks.at(-1));
    }
    const played = concat(...blocks);
    assert.ok(Math.abs(sum(played) - sum(sent)) < 0.05, `seed ${seed} lost ${sum(sent) - sum(played)}`);
    assert.ok(largestStep(played) < 0.02, `seed ${seed} clicked`);
  }
});
