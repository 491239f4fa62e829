/** Cuts a byte stream, arriving in any pieces, into the packets that a decoder takes. */

const NOTHING = new Uint8Array(0);

/**
 * @param {Uint8Array} head
 * @param {Uint8Array} tail
 */
export function join(head, tail) {
  if (head.length === 0) return tail;
  const both = new Uint8Array(head.length + tail.length);
  both.set(head);
  both.set(tail, head.length);
  return both;
}

/** @type {(bytes: Uint8Array, text: string) => boolean} */
const startsWith = (bytes, text) => [...text].every((letter, at) => bytes[at] === letter.charCodeAt(0));

const OGG_HEADER = 27;
const OPUS_CLOCK = 48000;

/** The audio packets of an Ogg Opus stream. */
export class OggPackets {
  /** Seconds that the stream's header says to drop from the start. */
  preSkip = 0;

  /** @type {Uint8Array} */
  #bytes = NOTHING;
  /** @type {Uint8Array} */
  #packet = NOTHING;
  #count = 0;

  /** @param {Uint8Array} piece */
  feed(piece) {
    let bytes = join(this.#bytes, piece);
    const packets = [];
    while (bytes.length >= OGG_HEADER) {
      if (!startsWith(bytes, "OggS")) throw new Error("The stream is not Ogg.");
      let at = OGG_HEADER + bytes[OGG_HEADER - 1];
      const sizes = bytes.subarray(OGG_HEADER, at);
      if (bytes.length < sizes.reduce((sum, size) => sum + size, at)) break;
      for (const size of sizes) {
        this.#packet = join(this.#packet, bytes.subarray(at, (at += size)));
        if (size === 255) continue;
        // The first two packets are the header and the tags.
        if (this.#count === 0) this.preSkip = (this.#packet[10] | (this.#packet[11] << 8)) / OPUS_CLOCK;
        if (this.#count++ >= 2) packets.push(this.#packet);
        this.#packet = NOTHING;
      }
      bytes = bytes.subarray(at);
    }
    this.#bytes = bytes;
    return packets;
  }
}

const MPEG1_KILOBITS = [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
const MPEG2_KILOBITS = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];
const MPEG1_RATES = [44100, 48000, 32000];

/** The frames of an MP3 stream as the server sends it: layer III, with no tags. */
export class Mp3Packets {
  preSkip = 0;

  /** @type {Uint8Array} */
  #bytes = NOTHING;

  /** @param {Uint8Array} piece */
  feed(piece) {
    let bytes = join(this.#bytes, piece);
    const frames = [];
    while (bytes.length >= 4) {
      const size = frameSize(bytes);
      if (bytes.length < size) break;
      frames.push(bytes.subarray(0, size));
      bytes = bytes.subarray(size);
    }
    this.#bytes = bytes;
    return frames;
  }
}

/** @param {Uint8Array} header */
function frameSize([sync, kind, rates]) {
  const version = (kind >> 3) & 3;
  const mpeg1 = version === 3;
  const kilobits = (mpeg1 ? MPEG1_KILOBITS : MPEG2_KILOBITS)[rates >> 4];
  const rate = MPEG1_RATES[(rates >> 2) & 3] / [4, NaN, 2, 1][version];
  if (sync !== 0xff || (kind & 0xe6) !== 0xe2 || !kilobits || !rate)
    throw new Error("The stream is not MP3.");
  return Math.floor(((mpeg1 ? 144_000 : 72_000) * kilobits) / rate) + ((rates >> 1) & 1);
}
