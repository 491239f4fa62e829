import assert from "node:assert/strict";
import { test } from "node:test";

import { Capture } from "../../src/legato/server/web/client/capture.js";
import { openDecoder } from "../../src/legato/server/web/client/decoders.js";
import { Mp3Packets, OggPackets } from "../../src/legato/server/web/client/packets.js";
import { Resampler } from "../../src/legato/server/web/client/resampler.js";

const sine = (hertz, rate) =>
  Float32Array.from({ length: rate }, (_, i) => Math.sin((2 * Math.PI * hertz * i) / rate));
const worst = (errors) => Math.max(...errors.slice(200, -200).map(Math.abs));

function inPieces(whole, size, feed) {
  const results = [];
  for (let at = 0; at < whole.length; at += size) results.push(...feed(whole.slice(at, at + size)));
  return results;
}

function resample(samples, from, to, size) {
  const resampler = new Resampler(from, to);
  return [...inPieces(samples, size, (piece) => resampler.feed(piece)), ...resampler.flush()];
}

for (const [from, to] of [
  [48000, 16000],
  [44100, 16000],
  [8000, 16000],
  [48000, 24000],
  [16000, 16000],
]) {
  test(`${from} Hz to ${to} Hz keeps pitch, phase and length, however it is cut`, () => {
    const output = resample(sine(1000, from), from, to, 128);
    const expected = sine(1000, to);
    assert.equal(output.length, to);
    assert.ok(worst(output.map((sample, i) => sample - expected[i])) < 1e-3);
    assert.deepEqual(resample(sine(1000, from), from, to, 7), output);
  });
}

test("what is above the new Nyquist frequency does not fold back", () => {
  assert.ok(worst(resample(sine(8600, 48000), 48000, 16000, 128)) < 1e-3);
});

test("the microphone comes out in whole frames, clipped and not wrapped", () => {
  const frames = [];
  const capture = new Capture(48000, (frame) => frames.push(frame));
  for (let block = 0; block < 375; block++) capture.feed(new Float32Array(128).fill(1.5));
  assert.equal(frames.length, 31);
  assert.deepEqual(frames[30], new Int16Array(512).fill(32767));
});

test("a PCM sample may be split between messages", () => {
  const pcm = Int16Array.from({ length: 2000 }, (_, i) => i * 32 - 32768);
  for (const size of [1, 3, 1001]) {
    const samples = [];
    const decoder = openDecoder({ format: "pcm", sampleRate: 24000 }, (block) => samples.push(...block));
    inPieces(new Uint8Array(pcm.buffer), size, (piece) => decoder.feed(piece) ?? []);
    assert.deepEqual(
      samples,
      [...pcm].map((sample) => sample / 32768),
    );
  }
});

test("Ogg packets are found across pages and pieces, after the two headers", () => {
  const page = (sizes, body) => [
    ...Buffer.from("OggS"),
    ...Array(22).fill(0),
    sizes.length,
    ...sizes,
    ...body,
  ];
  const head = [...Buffer.from("OpusHead"), 1, 1, 0x38, 0x01];
  const long = Array(255).fill(7);
  const stream = Uint8Array.from([
    ...page([12], head),
    ...page([1, 2, 255], [9, 1, 2, ...long]),
    ...page([0, 1], [3]),
  ]);
  for (const size of [1, 30, stream.length]) {
    const reader = new OggPackets();
    const packets = inPieces(stream, size, (piece) => reader.feed(piece));
    assert.deepEqual(
      packets.map((packet) => [...packet]),
      [[1, 2], long, [3]],
    );
    assert.equal(reader.preSkip, 312 / 48000);
  }
});

test("MP3 frames are cut by their own headers", () => {
  const frame = (kind, rates, size) => [0xff, kind, rates, ...Array(size - 3).fill(0xff)];
  // 64 kbit/s at 24 kHz; 128 kbit/s at 44.1 kHz with padding; 32 kbit/s at 8 kHz.
  const stream = Uint8Array.from([
    ...frame(0xf3, 0x84, 192),
    ...frame(0xfb, 0x92, 418),
    ...frame(0xe3, 0x48, 288),
  ]);
  for (const size of [1, 200, stream.length]) {
    const reader = new Mp3Packets();
    assert.deepEqual(
      inPieces(stream, size, (piece) => reader.feed(piece)).map(({ length }) => length),
      [192, 418, 288],
    );
  }
});

test("other bytes are refused", () => {
  assert.throws(() => new OggPackets().feed(new Uint8Array(40)), /not Ogg/);
  assert.throws(() => new Mp3Packets().feed(Uint8Array.of(0xff, 0xf3, 0x04, 0)), /not MP3/);
});
