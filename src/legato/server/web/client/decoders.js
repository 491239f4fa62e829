/** Bytes to samples, through one decoder for the whole stream. */

import { Mp3Packets, OggPackets, join } from "./packets.js";

/**
 * @typedef {object} Decoder
 * @property {(bytes: Uint8Array) => void} feed
 * @property {() => Promise<void>} flush settles when all samples have been given out
 * @property {() => void} close
 *
 * @typedef {(samples: Float32Array, rate: number) => void} OnSamples
 */

/** @type {(codec: string, rate: number) => AudioDecoderConfig} */
const configOf = (codec, rate) => ({
  codec,
  numberOfChannels: 1,
  sampleRate: codec === "opus" ? 48000 : rate,
});

/**
 * @param {"opus" | "mp3"} codec
 * @param {number} rate
 */
export async function canDecode(codec, rate) {
  try {
    return (await AudioDecoder.isConfigSupported(configOf(codec, rate))).supported === true;
  } catch {
    return false;
  }
}

/**
 * What comes out starts at the stream's first sample, with the codec's lead-in taken off.
 * @param {import("./player.js").Stream} stream
 * @param {OnSamples} onSamples
 * @param {(error: Error) => void} onError
 * @returns {Decoder}
 */
export function openDecoder(stream, onSamples, onError) {
  return stream.format === "pcm"
    ? pcmDecoder(stream.sampleRate, onSamples)
    : codecDecoder(stream, onSamples, onError);
}

/** @type {(rate: number, onSamples: OnSamples) => Decoder} */
function pcmDecoder(rate, onSamples) {
  /** @type {Uint8Array} */
  let oddByte = new Uint8Array(0);
  return {
    feed(piece) {
      const bytes = join(oddByte, piece);
      const view = new DataView(bytes.buffer, bytes.byteOffset);
      const samples = new Float32Array(bytes.length >> 1);
      for (let at = 0; at < samples.length; at++) samples[at] = view.getInt16(2 * at, true) / 32768;
      oddByte = bytes.slice(2 * samples.length);
      onSamples(samples, rate);
    },
    async flush() {},
    close() {},
  };
}

/** @type {typeof openDecoder} */
function codecDecoder({ format, sampleRate, delay }, onSamples, onError) {
  const packets = format === "opus" ? new OggPackets() : new Mp3Packets();
  let decoded = 0;
  const decoder = new AudioDecoder({
    output(data) {
      const samples = new Float32Array(data.numberOfFrames);
      const rate = data.sampleRate;
      data.copyTo(samples, { planeIndex: 0, format: "f32-planar" });
      data.close();
      const leadIn = Math.round((delay + packets.preSkip) * rate) - decoded;
      decoded += samples.length;
      onSamples(samples.subarray(Math.max(0, leadIn)), rate);
    },
    error: onError,
  });
  // Given no Opus header, no browser skips anything by itself, so the lead-in is taken off exactly once.
  decoder.configure(configOf(format, sampleRate));
  let timestamp = 0;
  return {
    feed(bytes) {
      for (const data of packets.feed(bytes)) {
        decoder.decode(new EncodedAudioChunk({ type: "key", timestamp, data }));
        timestamp += 20_000;
      }
    },
    // A failure has gone to `onError` already, and a closed decoder has nothing more to give.
    flush: () => decoder.flush().catch(() => {}),
    close() {
      if (decoder.state !== "closed") decoder.close();
    },
  };
}
