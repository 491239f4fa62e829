/** Turns the microphone's samples into frames of 16 kHz PCM. Pure. */

import { Resampler } from "./resampler.js";

export const CAPTURE_RATE = 16000;
/** 32 ms: one frame of the server's voice detector. */
export const FRAME = 512;

export class Capture {
  #resampler;
  #onFrame;
  #frame = new Int16Array(FRAME);
  #filled = 0;

  /**
   * @param {number} rate
   * @param {(frame: Int16Array<ArrayBuffer>) => void} onFrame
   */
  constructor(rate, onFrame) {
    this.#resampler = new Resampler(rate, CAPTURE_RATE);
    this.#onFrame = onFrame;
  }

  /** @param {Float32Array} samples */
  feed(samples) {
    for (const sample of this.#resampler.feed(samples)) {
      this.#frame[this.#filled++] = Math.max(-32768, Math.min(32767, Math.round(sample * 32768)));
      if (this.#filled < FRAME) continue;
      this.#onFrame(this.#frame);
      this.#frame = new Int16Array(FRAME);
      this.#filled = 0;
    }
  }
}
