/** Plays one stream through a decoder and the ring buffer, and knows how far it has been heard. */

import { openDecoder } from "./decoders.js";
import { Backlog, SILENCE } from "./jitter-buffer.js";
import { Resampler } from "./resampler.js";

/**
 * @import { Output } from "./output.js"
 * @import { Sink, Stream } from "./player.js"
 * @import { Report } from "./renderer.js"
 * @import { ReservePolicy } from "./reserve.js"
 */

const SILENT_TAIL = 0.005;
let streams = 0;

/** @implements {Sink} */
export class RingSink {
  endsInPause = false;

  #number = ++streams;
  #output;
  #policy;
  #rate;
  #decoder;
  #backlog;
  /** @type {Resampler | undefined} */
  #resampler;
  /** @type {{cut: boolean} | undefined} */
  #ending;
  #playing = false;
  /** The last report that has been heard, and those still on their way to the ear. @type {Report[]} */
  #reports = [{ stream: this.#number, time: 0, position: 0, state: "filling", underruns: 0 }];

  /**
   * @param {Stream} stream
   * @param {Output} output
   * @param {ReservePolicy} policy
   * @param {(error: Error) => void} onError
   */
  constructor(stream, output, policy, onError) {
    this.#output = output;
    this.#policy = policy;
    this.#rate = output.context.sampleRate;
    this.#backlog = new Backlog(this.#rate);
    this.#decoder = openDecoder(stream, (samples, rate) => this.#decoded(samples, rate), onError);
  }

  get position() {
    const now = this.#output.heardTime;
    while (this.#reports.length > 1 && this.#reports[1].time <= now) this.#reports.shift();
    const [heard, next] = this.#reports;
    const between = next ? next.position - (next.time - now) * this.#rate : 0;
    return Math.max(heard.position, between) / this.#rate;
  }

  get finished() {
    return this.#latest.state === "finished" && this.#latest.time <= this.#output.heardTime;
  }

  get reserve() {
    return (this.#backlog.total - this.#latest.position) / this.#rate;
  }

  get underruns() {
    return this.#latest.underruns;
  }

  play() {
    this.#playing = true;
    this.#output.send({ type: "begin", stream: this.#number });
    this.#feed();
  }

  /** @param {Uint8Array} bytes */
  write(bytes) {
    this.#decoder.feed(bytes);
  }

  /** @param {boolean} cut */
  async end(cut) {
    await this.#decoder.flush();
    this.#decoder.close();
    if (this.#resampler && !cut) this.#backlog.add(this.#resampler.flush());
    this.#ending = { cut };
    this.#feed();
  }

  /** @param {boolean} held */
  hold(held) {
    if (this.#playing) this.#output.send({ type: held ? "hold" : "resume" });
  }

  close() {
    if (this.#playing && !this.finished) this.#output.send({ type: "clear" });
    this.#playing = false;
    this.#decoder.close();
  }

  /** @param {Report} report */
  report(report) {
    if (report.stream !== this.#number) return;
    this.#reports.push(report);
    this.#feed();
  }

  get #latest() {
    return this.#reports[this.#reports.length - 1];
  }

  /**
   * @param {Float32Array} decoded
   * @param {number} rate
   */
  #decoded(decoded, rate) {
    this.#resampler ??= new Resampler(rate, this.#rate);
    const samples = this.#resampler.feed(decoded);
    if (samples.length === 0) return;
    const tail = samples.subarray(-Math.round(SILENT_TAIL * this.#rate));
    this.endsInPause = tail.every((sample) => Math.abs(sample) < SILENCE);
    this.#policy.arrived(performance.now() / 1000, samples.length / this.#rate, this.endsInPause);
    this.#backlog.add(samples);
    this.#feed();
  }

  #feed() {
    if (!this.#playing) return;
    const reserve = Math.round(this.#policy.target(performance.now() / 1000) * this.#rate);
    for (const samples of this.#backlog.take(this.#latest.position)) {
      this.#output.send({ type: "write", samples, reserve });
    }
    if (this.#ending && this.#backlog.empty) {
      this.#output.send({ type: "end", cut: this.#ending.cut });
      this.#ending = undefined;
    }
  }
}
