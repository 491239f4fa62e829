/** Plays one stream of Opus in WebM through MediaSource, for pages that have no WebCodecs. */

/**
 * @import { Output } from "./output.js"
 * @import { Sink } from "./player.js"
 * @import { ReservePolicy } from "./reserve.js"
 */

const MEDIA_TYPE = 'audio/webm; codecs="opus"';
/** The time constant of a fade, in seconds, and the milliseconds after which it is over. */
const FADE = 0.002;
const FADED_AFTER = 40;
/** The element stops dead when it runs dry, so it is stopped gently while this many seconds are left. */
const NEARLY_DRY = 0.12;

export function canPlayWebm() {
  return globalThis.MediaSource?.isTypeSupported(MEDIA_TYPE) === true;
}

/** @implements {Sink} */
export class MediaSink {
  underruns = 0;
  /** The samples stay inside the element, so a pause cannot be told from speech. */
  endsInPause = false;

  #element = new Audio();
  #source = new MediaSource();
  /** @type {SourceBuffer | undefined} */
  #buffer;
  /** @type {Uint8Array<ArrayBuffer>[]} */
  #waiting = [];
  #output;
  #policy;
  #onError;
  #input;
  #gate;
  #received = 0;
  #receivedAt = 0;
  #ended = false;
  #endedEmpty = false;
  #wanted = false;
  #sounding = false;
  #pauseTimer = 0;

  /**
   * @param {Output} output
   * @param {ReservePolicy} policy
   * @param {(error: Error) => void} onError
   */
  constructor(output, policy, onError) {
    this.#output = output;
    this.#policy = policy;
    this.#onError = onError;
    this.#gate = new GainNode(output.context);
    this.#input = output.context.createMediaElementSource(this.#element);
    this.#input.connect(this.#gate).connect(output.node);
    this.#source.addEventListener("sourceopen", () => this.#opened(), { once: true });
    this.#element.onerror = () => onError(new Error(this.#element.error?.message));
    this.#element.src = URL.createObjectURL(this.#source);
  }

  get position() {
    this.#steer();
    return Math.max(0, this.#element.currentTime - (this.#output.context.outputLatency || 0));
  }

  get finished() {
    return this.#element.ended || this.#endedEmpty;
  }

  get reserve() {
    return Math.max(0, this.#received - this.#element.currentTime);
  }

  play() {
    this.hold(false);
  }

  /** @param {Uint8Array<ArrayBuffer>} bytes */
  write(bytes) {
    this.#waiting.push(bytes);
    this.#append();
  }

  end() {
    this.#ended = true;
    this.#append();
  }

  /** @param {boolean} held */
  hold(held) {
    this.#wanted = !held;
    this.#steer();
  }

  close() {
    this.hold(true);
    this.#element.onerror = null;
    this.#buffer = undefined;
    setTimeout(() => {
      this.#input.disconnect();
      this.#gate.disconnect();
      this.#element.removeAttribute("src");
      this.#element.load();
    }, 2 * FADED_AFTER);
  }

  report() {}

  #opened() {
    URL.revokeObjectURL(this.#element.src);
    this.#buffer = this.#source.addSourceBuffer(MEDIA_TYPE);
    this.#buffer.onupdateend = () => this.#appended();
    this.#append();
  }

  /** An append or an end while the buffer is updating would abort the stream, so each waits its turn. */
  #append() {
    if (!this.#buffer || this.#buffer.updating || this.#source.readyState !== "open") return;
    const bytes = this.#waiting.shift();
    if (bytes) this.#buffer.appendBuffer(bytes);
    // The element would take the end of a stream that has no audio for a broken codec.
    else if (this.#ended && this.#received === 0) this.#endedEmpty = true;
    else if (this.#ended) this.#source.endOfStream();
    this.#steer();
  }

  #appended() {
    const { buffered } = this.#element;
    const received = buffered.length ? buffered.end(buffered.length - 1) : 0;
    if (received > this.#received) {
      this.#receivedAt = performance.now() / 1000;
      this.#policy.arrived(this.#receivedAt, received - this.#received, false);
      this.#received = received;
    }
    this.#append();
  }

  #steer() {
    const now = performance.now() / 1000;
    const target = this.#policy.target(now);
    // If nothing more comes, the LLM is probably slow, and the last word must not wait for it.
    const lastForNow = this.#source.readyState === "ended" || now - this.#receivedAt > NEARLY_DRY + target;
    const needed = lastForNow ? 0 : NEARLY_DRY + (this.#sounding ? 0 : target);
    // While the audio context is blocked, the browser would refuse to play the element too.
    const allowed = this.#sounding || this.#output.running;
    const sounding = this.#wanted && allowed && this.#received > 0 && this.reserve >= needed;
    if (sounding === this.#sounding) return;
    this.#sounding = sounding;
    if (this.#wanted && !sounding) this.underruns++;
    this.#gate.gain.setTargetAtTime(Number(sounding), this.#output.context.currentTime, FADE);
    clearTimeout(this.#pauseTimer);
    if (!sounding) this.#pauseTimer = setTimeout(() => this.#element.pause(), FADED_AFTER);
    else this.#element.play().catch((error) => error.name === "AbortError" || this.#onError(error));
  }
}
