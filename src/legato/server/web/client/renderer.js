/** The audio thread's side of playing: commands in, blocks of sound and reports out. */

import { JitterBuffer } from "./jitter-buffer.js";

/**
 * @typedef {{type: "begin", stream: number} | {type: "write", samples: Float32Array, reserve: number}
 *   | {type: "end", cut: boolean} | {type: "hold" | "resume" | "clear"}} Command
 *
 * @typedef {object} Report
 * @property {number} stream
 * @property {number} time the audio clock at the end of a block
 * @property {number} position samples played by then
 * @property {import("./jitter-buffer.js").BufferState} state
 * @property {number} underruns
 */

const REPORT_EVERY = 0.01;

export class Renderer {
  #buffer;
  #rate;
  #report;
  /** @type {Report} */
  #last = { stream: 0, time: 0, position: 0, state: "finished", underruns: 0 };

  /**
   * @param {number} rate
   * @param {(report: Report) => void} report
   */
  constructor(rate, report) {
    this.#buffer = new JitterBuffer(rate);
    this.#rate = rate;
    this.#report = report;
  }

  /** @param {Command} command */
  obey(command) {
    if (command.type === "begin") {
      this.#buffer.begin();
      this.#last = { stream: command.stream, time: 0, position: 0, state: "filling", underruns: 0 };
    } else if (command.type === "write") {
      this.#buffer.reserve = command.reserve;
      this.#buffer.write(command.samples);
    } else if (command.type === "end") this.#buffer.end(command.cut);
    else this.#buffer[command.type]();
  }

  /**
   * @param {Float32Array} block
   * @param {number} start the audio clock at the block's first sample
   */
  render(block, start) {
    this.#buffer.render(block);
    const { position, state, underruns } = this.#buffer;
    const time = start + block.length / this.#rate;
    const last = this.#last;
    if (state !== last.state || (position !== last.position && time - last.time >= REPORT_EVERY)) {
      this.#last = { stream: last.stream, time, position, state, underruns };
      this.#report(this.#last);
    }
  }
}
