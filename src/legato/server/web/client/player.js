/** Turns the server's utterances into sound, `played` reports and events. Both kinds of socket use it. */

import { canDecode } from "./decoders.js";
import { MediaSink, canPlayWebm } from "./media-sink.js";
import { Output } from "./output.js";
import { LinkWatch, ReservePolicy } from "./reserve.js";
import { RingSink } from "./ring-sink.js";
import { Timeline } from "./timeline.js";

/**
 * @import { Emitter, Reason } from "./events.js"
 * @import { Message } from "./server.js"
 * @import { SourceText } from "./timeline.js"
 *
 * @typedef {"pcm" | "opus" | "mp3" | "webm"} Format
 * @typedef {{format: string, sampleRate: number, delay: number}} Stream
 *
 * @typedef {object} PlayerOptions
 * @property {Format} [format]
 * @property {number} [sampleRate]
 * @property {import("./reserve.js").ReserveSetting} [reserve]
 *
 * @typedef {object} Sink one stream's way to the loudspeaker
 * @property {number} position seconds heard
 * @property {number} reserve seconds buffered and not yet played
 * @property {number} underruns
 * @property {boolean} endsInPause whether the newest audio is silence
 * @property {boolean} finished
 * @property {() => void} play
 * @property {(bytes: Uint8Array<ArrayBuffer>) => void} write
 * @property {(cut: boolean) => void} end
 * @property {(held: boolean) => void} hold
 * @property {() => void} close
 * @property {(report: import("./renderer.js").Report) => void} report
 *
 * @typedef {object} Playback
 * @property {string} id
 * @property {string} format
 * @property {SourceText} source
 * @property {Sink} sink
 * @property {Timeline} timeline
 * @property {boolean} held
 * @property {boolean} begun
 * @property {{reason: Reason, duration?: number}} [done] set once nothing more will arrive
 *
 * @typedef {object} Owner
 * @property {(message: Message) => void} send
 * @property {(id: string) => void} abandon asks the server to stop an utterance that cannot be played
 * @property {(id: string, reason: Reason) => void} finished
 */

/** What to try when a format is asked for. Every browser plays PCM. @type {Record<string, Format[]>} */
const CHOICES = { pcm: [], opus: ["opus", "webm"], webm: ["webm", "opus"], mp3: ["mp3"] };
const OPUS_RATES = [8000, 12000, 16000, 24000, 48000];
/** Milliseconds. */
const TICK = 10;
const REPORT_EVERY = 100;
/** Seconds by which words and visemes are early: it takes a tick to notice one, and a frame to draw it. */
const SCREEN_LEAD = 0.015;

export class Player {
  /** The first is playing, and the others wait for it. @type {Playback[]} */
  #queue = [];
  /** Audio frames carry no id: they belong to the last `started`. @type {Playback | undefined} */
  #receiving;
  #events;
  #owner;
  #link = new LinkWatch();
  /** @type {Set<string>} */
  #broken = new Set();
  #slowLink = false;
  #announced = "";
  #timer = 0;
  #reportedAt = 0;
  #mouthOpen = false;

  /**
   * @param {PlayerOptions} options
   * @param {Emitter} events
   * @param {Owner} owner
   */
  constructor({ format = "pcm", sampleRate = 24000, reserve = "balanced" }, events, owner) {
    checkFormat(format);
    this.policy = new ReservePolicy(reserve);
    this.output = new Output(sampleRate);
    this.output.onBlocked = (blocked) => events.emit("blocked", { blocked });
    this.output.onReport = (report) => {
      this.#queue[0]?.sink.report(report);
      this.#tick();
    };
    this.#events = events;
    this.#owner = owner;
  }

  get idle() {
    return this.#queue.length === 0;
  }

  /** Milliseconds of audio that are buffered and not yet played. */
  get reserve() {
    return Math.round(1000 * (this.#queue[0]?.sink.reserve ?? 0));
  }

  /**
   * The format and rate to ask the server for, given what this browser and this link can do.
   * @param {Format} [wanted]
   */
  async negotiate(wanted = "pcm") {
    const rate = this.output.context.sampleRate;
    const slow = wanted === "pcm" && this.#slowLink;
    /** @type {Format} */
    let format = "pcm";
    for (const choice of CHOICES[slow ? "opus" : wanted]) {
      if (format !== "pcm" || this.#broken.has(choice)) continue;
      if (choice === "opus" || choice === "mp3" ? await canDecode(choice, rate) : canPlayWebm())
        format = choice;
    }
    if (format !== wanted && this.#announced !== `${wanted} ${format}`) {
      this.#announced = `${wanted} ${format}`;
      this.#events.emit("format", { format, reason: slow ? "slow_link" : "unsupported" });
    }
    const isOpus = format === "opus" || format === "webm";
    return { format, sample_rate: isOpus && !OPUS_RATES.includes(rate) ? 48000 : rate };
  }

  /**
   * Takes a `started` message.
   * @param {Message} started
   * @param {SourceText} source
   */
  begin({ id, format, sample_rate: sampleRate, delay = 0 }, source) {
    const onError = (/** @type {Error} */ error) => this.#undecodable(playback, error);
    const sink =
      format === "webm"
        ? new MediaSink(this.output, this.policy, onError)
        : new RingSink({ format, sampleRate, delay }, this.output, this.policy, onError);
    /** @type {Playback} */
    const playback = { id, format, source, sink, timeline: new Timeline(), held: false, begun: false };
    this.#receiving = playback;
    this.policy.restart();
    // From this first report on, the server goes by our playhead and not by its own clock.
    this.#owner.send({ type: "played", id, seconds: 0 });
    if (this.#queue.push(playback) === 1) this.#playNext();
  }

  /** @param {Uint8Array<ArrayBuffer>} bytes */
  audio(bytes) {
    const playback = this.#receiving;
    try {
      playback?.sink.write(bytes);
    } catch (error) {
      if (playback) this.#undecodable(playback, /** @type {Error} */ (error));
    }
  }

  /**
   * Takes any other message about an utterance.
   * @param {Message} message
   */
  receive(message) {
    const { type, id } = message;
    if (type === "loading") {
      return this.#events.emit("loading", { id, voice: message.voice, download: message.download });
    }
    const playback = this.#queue.find((each) => each.id === id);
    if (!playback) return;
    if (type === "timing") playback.timeline.update({ words: message.words, visemes: message.visemes });
    else if (type === "mark") playback.timeline.addMark({ name: message.name, start: message.start });
    else if (type === "skipped") {
      const { text, span, reason } = message;
      this.#events.emit("skipped", { id, text, span, range: playback.source.range(span), reason });
    } else if (type === "hold" || type === "resume") this.#hold(playback, type === "hold");
    else if (type === "clear" || (type === "done" && message.reason === "cancelled")) {
      this.#finish(playback, "cancelled");
    } else if (type === "done") this.#allReceived(playback, message.reason, message.duration);
  }

  /** The socket is gone. What has arrived is played, unless it waits for a `resume` that cannot come. */
  cutOff() {
    for (const playback of [...this.#queue]) {
      if (playback.held) this.#finish(playback, "cancelled");
      else this.#allReceived(playback, "failed");
    }
  }

  cancel() {
    for (const playback of [...this.#queue].reverse()) this.#finish(playback, "cancelled");
  }

  /**
   * @param {Playback} playback
   * @param {boolean} held
   */
  #hold(playback, held) {
    playback.held = held;
    this.policy.restart();
    if (playback !== this.#queue[0]) return;
    playback.sink.hold(held);
    this.#reportedAt = 0;
    this.#closeMouth(playback);
  }

  /**
   * @param {Playback} playback
   * @param {Reason} reason
   * @param {number} [duration]
   */
  #allReceived(playback, reason, duration) {
    if (playback.done) return;
    playback.done = { reason, duration };
    if (this.#receiving === playback) this.#receiving = undefined;
    playback.sink.end(reason !== "complete");
  }

  /**
   * @param {Playback} playback
   * @param {Error} error
   */
  #undecodable(playback, error) {
    if (!this.#queue.includes(playback)) return;
    const { id, format } = playback;
    this.#broken.add(format);
    const message = `This browser could not decode ${format} (${error.message}). Another format is used from now on.`;
    this.#events.emit("error", { id, code: "decode_failed", message });
    this.#finish(playback, "failed");
    this.#owner.abandon(id);
  }

  #playNext() {
    clearInterval(this.#timer);
    const playback = this.#queue[0];
    if (!playback) return;
    this.#link.restart();
    playback.sink.play();
    if (playback.held) playback.sink.hold(true);
    this.#timer = setInterval(() => this.#tick(), TICK);
  }

  #tick() {
    const playback = this.#queue[0];
    if (!playback) return;
    const { finished, position } = playback.sink;
    if (position > 0) this.#announce(playback, position);
    if (finished) {
      // A mark at the very end may lie a few samples past what the decoder gave.
      if (playback.done?.reason === "complete") this.#announceMarks(playback, Infinity);
      return this.#finish(playback, playback.done?.reason ?? "complete");
    }
    const now = performance.now();
    if (playback.begun && !playback.done) this.#watchLink(playback, now / 1000);
    if (now - this.#reportedAt < REPORT_EVERY) return;
    this.#reportedAt = now;
    const { id, sink } = playback;
    const target = Math.round(1000 * this.policy.target(now / 1000));
    this.#owner.send({ type: "played", id, seconds: position });
    this.#events.emit("buffer", { id, reserve: this.reserve, target, underruns: sink.underruns });
  }

  /**
   * @param {Playback} playback
   * @param {number} position
   */
  #announce(playback, position) {
    const { id, format, source } = playback;
    if (!playback.begun) this.#events.emit("start", { id, format });
    playback.begun = true;
    this.#announceMarks(playback, position + SCREEN_LEAD);
    const { words, viseme } = playback.timeline.advance(position + SCREEN_LEAD);
    for (const word of words) this.#events.emit("word", { ...word, id, range: source.range(word.span) });
    if (!viseme || playback.held) return;
    this.#mouthOpen = viseme.name !== "sil";
    this.#events.emit("viseme", { ...viseme, id });
  }

  /**
   * @param {Playback} playback
   * @param {number} position
   */
  #announceMarks({ id, timeline }, position) {
    for (const mark of timeline.takeMarks(position)) this.#events.emit("mark", { ...mark, id });
  }

  /**
   * @param {Playback} playback
   * @param {number} now
   */
  #watchLink({ format, sink, held }, now) {
    // Late text also drains the reserve, but then the buffered audio ends in a pause.
    if (held || sink.endsInPause) this.#link.restart();
    else if (format === "pcm" && this.#link.observe(now, sink.reserve, sink.underruns)) this.#slowLink = true;
  }

  /** @param {Playback} playback */
  #closeMouth({ id, sink: { position } }) {
    if (this.#mouthOpen) this.#events.emit("viseme", { id, name: "sil", start: position, end: position });
    this.#mouthOpen = false;
  }

  /**
   * @param {Playback} playback
   * @param {Reason} reason
   */
  #finish(playback, reason) {
    const { id, sink, done } = playback;
    const place = this.#queue.indexOf(playback);
    this.#owner.send({ type: "played", id, seconds: (sink.finished && done?.duration) || sink.position });
    if (place === 0) this.#closeMouth(playback);
    if (this.#receiving === playback) this.#receiving = undefined;
    sink.close();
    this.#queue.splice(place, 1);
    if (place === 0) this.#playNext();
    this.#owner.finished(id, reason);
  }
}

/** @param {string} format */
export function checkFormat(format) {
  if (Object.hasOwn(CHOICES, format)) return;
  throw new RangeError(`format must be one of ${Object.keys(CHOICES).join(", ")}, not ${format}.`);
}
