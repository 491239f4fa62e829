/** A streaming windowed-sinc resampler. Time-aligned, and the same however its input is cut. */

/** Zero crossings on each side, and the cutoff as a share of the lower Nyquist frequency. */
const CROSSINGS = 24;
const CUTOFF = 0.92;

/** @type {(a: number, b: number) => number} */
const gcd = (a, b) => (b ? gcd(b, a % b) : a);

export class Resampler {
  #up;
  #down;
  #reach;
  /** One filter for each place that an output sample can have between two input samples. */
  #filters;
  /** Input not yet used up. It starts with the silence before the stream. */
  #input;
  /** The next output sample's place in `#input`, in units of 1 / `#up`. */
  #place = 0;

  /**
   * @param {number} sourceRate
   * @param {number} targetRate
   */
  constructor(sourceRate, targetRate) {
    const common = gcd(sourceRate, targetRate);
    this.#up = targetRate / common;
    this.#down = sourceRate / common;
    const cutoff = CUTOFF * Math.min(1, targetRate / sourceRate);
    this.#reach = Math.ceil(CROSSINGS / cutoff);
    this.#filters = Array.from({ length: this.#up }, (_, phase) =>
      lowPass(cutoff, this.#reach, phase / this.#up),
    );
    this.#input = new Float32Array(this.#reach - 1);
  }

  /** @param {Float32Array} samples */
  feed(samples) {
    if (this.#up === this.#down) return samples;
    const input = new Float32Array(this.#input.length + samples.length);
    input.set(this.#input);
    input.set(samples, this.#input.length);
    const taps = 2 * this.#reach;
    const count = Math.ceil(((input.length - taps + 1) * this.#up - this.#place) / this.#down);
    const output = new Float32Array(Math.max(0, count));
    for (let at = 0; at < output.length; at++, this.#place += this.#down) {
      const first = Math.floor(this.#place / this.#up);
      const filter = this.#filters[this.#place % this.#up];
      let sum = 0;
      for (let tap = 0; tap < taps; tap++) sum += filter[tap] * input[first + tap];
      output[at] = sum;
    }
    this.#input = input.subarray(Math.floor(this.#place / this.#up));
    this.#place %= this.#up;
    return output;
  }

  flush() {
    return this.feed(new Float32Array(this.#up === this.#down ? 0 : this.#reach));
  }
}

/**
 * A Blackman-windowed sinc, centred `shift` of a sample after its middle tap.
 * @param {number} cutoff
 * @param {number} reach
 * @param {number} shift
 */
function lowPass(cutoff, reach, shift) {
  return Float32Array.from({ length: 2 * reach }, (_, tap) => {
    const x = Math.PI * (tap - reach + 1 - shift);
    const window = 0.42 + 0.5 * Math.cos(x / reach) + 0.08 * Math.cos((2 * x) / reach);
    return window * (x === 0 ? cutoff : Math.sin(cutoff * x) / x);
  });
}
