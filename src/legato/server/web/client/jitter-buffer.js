/**
 * The ring buffer that sound is played from. Pure: its only clock is the samples asked of it.
 *
 * Rules that it keeps:
 * - Speech is never dropped or overwritten. `Backlog` holds whatever is above the high mark.
 * - Sound never stops dead. The next few milliseconds are faded out without being used up, and the
 *   same samples are faded in when playing goes on, so the two halves add up to the original.
 * - Time lost to an underrun is made up in pauses, and only there.
 */

/** Seconds. The server stays within 2 s of the playhead, so a paced stream fits under both marks. */
export const HIGH_MARK = 4;
export const LOW_MARK = 2.5;
/** Three steps of 16-bit audio: digital silence, or what a codec makes of it. */
export const SILENCE = 1e-4;

const FADE = 0.005;
/** Seconds of a pause that are always played before, and after, the part that may be cut. */
const PAUSE_HEAD = 0.05;
const PAUSE_TAIL = 0.02;
const MOST_LATENESS = 2;

/** @typedef {"filling" | "playing" | "finished"} BufferState */

export class JitterBuffer {
  /** @type {BufferState} */
  state = "finished";
  /** Samples of this stream that have been played, or cut from a pause. */
  position = 0;
  /** Times that the buffer ran dry inside speech. Running dry in a pause only makes the pause longer. */
  underruns = 0;
  /** Samples to collect before playing starts or goes on. */
  reserve = 0;

  #rate;
  #ring;
  #rise;
  #fadeOut;
  #fadeOutAt;
  #fadeInAt;
  #written = 0;
  /** @type {"open" | "whole" | "cut"} */
  #ending = "open";
  #held = false;
  /** How long new audio has waited for the reserve to fill, in samples. */
  #waited = 0;
  #writtenWhenDry = 0;
  #silentRun = 0;
  #lateness = 0;
  /** A wait in a pause may be due to slow text, so only that same pause is shortened to make up for it. */
  #latenessInPause = 0;

  /** @param {number} rate */
  constructor(rate) {
    const fade = Math.round(FADE * rate);
    this.#rate = rate;
    this.#ring = new Float32Array(Math.round(HIGH_MARK * rate));
    this.#rise = Float32Array.from(
      { length: fade },
      (_, i) => Math.sin((Math.PI * (i + 0.5)) / 2 / fade) ** 2,
    );
    this.#fadeOut = new Float32Array(fade);
    this.#fadeOutAt = this.#fadeInAt = fade;
  }

  /** Samples waiting to be played. */
  get level() {
    return this.#written - this.position;
  }

  /** Starts a new stream, fading out any that is playing. */
  begin() {
    this.clear();
    this.state = "filling";
    this.position = this.underruns = this.#written = this.#writtenWhenDry = 0;
    this.#waited = this.#silentRun = this.#lateness = this.#latenessInPause = 0;
    this.#fadeInAt = this.#rise.length;
    this.#ending = "open";
    this.#held = false;
  }

  /** @param {Float32Array} samples */
  write(samples) {
    const size = this.#ring.length;
    if (this.level + samples.length > size) throw new RangeError("The write would pass the high mark.");
    const at = this.#written % size;
    this.#ring.set(samples.subarray(0, size - at), at);
    this.#ring.set(samples.subarray(size - at));
    this.#written += samples.length;
  }

  /** @param {boolean} cut whether the stream broke off, so that its last samples need a fade */
  end(cut) {
    this.#ending = cut ? "cut" : "whole";
  }

  hold() {
    this.#held = true;
  }

  resume() {
    this.#held = false;
  }

  clear() {
    this.#stop();
    this.state = "finished";
  }

  /**
   * Fills a block of output.
   * @param {Float32Array} output
   */
  render(output) {
    // Let a fade-in finish before a hold, or its samples would never reach their full level.
    if (this.#held && this.#fadeInAt === this.#rise.length) this.#stop();
    let at = 0;
    while (at < output.length) {
      if (this.#fadeOutAt < this.#fadeOut.length) output[at++] = this.#fadeOut[this.#fadeOutAt++];
      else if (this.state === "playing") at = this.#play(output, at);
      else if (this.state === "filling" && !this.#held && this.#isFilled()) this.state = "playing";
      else break;
    }
    output.fill(0, at);
    if (this.state === "filling" && !this.#held) this.#wait(output.length - at);
  }

  /** Samples that can be played while keeping enough back for a fade. */
  get #playable() {
    return this.#ending === "whole" ? this.level : Math.max(0, this.level - this.#rise.length);
  }

  get #inPause() {
    return this.#silentRun >= this.#rise.length;
  }

  #isFilled() {
    if (this.#ending !== "open") return true;
    // A few words may be all there is for now, so wait at most the reserve's length for it to fill.
    const enough = this.level >= this.reserve || this.#waited >= this.reserve;
    return enough && this.#playable >= this.#rise.length;
  }

  /** @param {number} samples */
  #wait(samples) {
    if (this.#written > this.#writtenWhenDry) this.#waited += samples;
    if (this.position === 0) return;
    if (this.#inPause) this.#latenessInPause += samples;
    else this.#lateness = Math.min(this.#lateness + samples, MOST_LATENESS * this.#rate);
  }

  /**
   * @param {Float32Array} output
   * @param {number} from
   * @returns {number} the first index not filled
   */
  #play(output, from) {
    this.#shortenPause();
    const to = Math.min(output.length, from + this.#playable);
    for (let at = from; at < to; at++) {
      const sample = this.#peek(0);
      this.position++;
      this.#silentRun = Math.abs(sample) < SILENCE ? this.#silentRun + 1 : 0;
      if (this.#silentRun === 0) this.#latenessInPause = 0;
      output[at] = this.#fadeInAt < this.#rise.length ? sample * this.#rise[this.#fadeInAt++] : sample;
    }
    if (to < output.length) this.#runDry();
    return to;
  }

  #runDry() {
    if (this.#ending === "whole") this.state = "finished";
    else if (this.#ending === "cut") this.clear();
    else {
      if (!this.#inPause) this.underruns++;
      this.#stop();
      this.#waited = 0;
      this.#writtenWhenDry = this.#written;
    }
  }

  #stop() {
    if (this.state !== "playing") return;
    const fade = this.#rise.length;
    const gain = this.#rise[this.#fadeInAt] ?? 1;
    for (let i = 0; i < fade; i++) {
      this.#fadeOut[i] = i < this.level ? this.#peek(i) * gain * (1 - this.#rise[i]) : 0;
    }
    this.#fadeOutAt = this.#fadeInAt = 0;
    this.state = "filling";
  }

  #shortenPause() {
    if (this.#silentRun < PAUSE_HEAD * this.#rate) return;
    const most = Math.min(this.#lateness + this.#latenessInPause, this.level - this.reserve);
    if (most <= 0) return;
    const tail = Math.round(PAUSE_TAIL * this.#rate);
    const reach = Math.min(most + tail, this.level);
    let silent = 0;
    while (silent < reach && Math.abs(this.#peek(silent)) < SILENCE) silent++;
    const cut = Math.max(0, silent - tail);
    const own = Math.min(cut, this.#latenessInPause);
    this.#latenessInPause -= own;
    this.#lateness -= cut - own;
    this.position += cut;
  }

  /** @param {number} ahead */
  #peek(ahead) {
    return this.#ring[(this.position + ahead) % this.#ring.length];
  }
}

/** Audio on its way to the ring. Feeding stops at the high mark and starts again at the low one. */
export class Backlog {
  /** Samples added so far. */
  total = 0;

  /** @type {Float32Array[]} */
  #blocks = [];
  #handedOver = 0;
  #feeding = true;
  #rate;

  /** @param {number} rate */
  constructor(rate) {
    this.#rate = rate;
  }

  get empty() {
    return this.#blocks.length === 0;
  }

  /** @param {Float32Array} samples */
  add(samples) {
    if (samples.length) this.#blocks.push(samples);
    this.total += samples.length;
  }

  /**
   * The blocks that may be written now.
   * @param {number} position the ring's, as last reported; an old value only errs on the safe side
   */
  take(position) {
    if (this.#handedOver - position <= LOW_MARK * this.#rate) this.#feeding = true;
    const taken = [];
    while (this.#feeding && !this.empty) {
      const room = Math.round(HIGH_MARK * this.#rate) - (this.#handedOver - position);
      const block = this.#blocks[0];
      const part = block.length > room ? block.slice(0, room) : block;
      if (part === block) this.#blocks.shift();
      else this.#blocks[0] = block.slice(room);
      this.#feeding = part.length < room;
      this.#handedOver += part.length;
      taken.push(part);
    }
    return taken;
  }
}
