/** The two live plots. Both draw into a box of 100 by 100. */

import { find } from "./playground-dom.js";
import { t } from "./playground-language.js";

const BARS = 16;
/** Ten seconds of `buffer` events. */
const POINTS = 100;

/**
 * The next round number at or above the largest value.
 * @param {number[]} values
 */
function axisTop(values) {
  const largest = Math.max(100, ...values);
  const unit = 10 ** Math.floor(Math.log10(largest)) / 2;
  return Math.ceil(largest / unit) * unit;
}

export class FirstAudioPlot {
  /** @type {number[]} */
  #times = [];

  /** @param {number} milliseconds */
  add(milliseconds) {
    const times = (this.#times = [...this.#times, milliseconds].slice(-BARS));
    const top = axisTop(times);
    const bars = times.map(
      (time, at) => `M${(100 * at) / BARS + 0.6} 100v${(-100 * time) / top}h${80 / BARS}V100z`,
    );
    const sorted = [...times].sort((a, b) => a - b);
    const median = (sorted[(times.length - 1) >> 1] + sorted[times.length >> 1]) / 2;
    find("#first-audio-plot .latest").setAttribute("d", bars.pop() ?? "");
    find("#first-audio-plot .bars").setAttribute("d", bars.join(""));
    find("#first-audio-top").textContent = String(top);
    find("#first-audio").textContent = milliseconds.toFixed(0);
    if (times.length > 1)
      find("#first-audio-note").textContent = t("Median of {count}: {median} ms", {
        count: times.length,
        median: median.toFixed(0),
      });
  }
}

export class BufferPlot {
  /** @type {number[]} */
  #levels = [];

  /** @param {{reserve: number, target: number, underruns: number}} buffer */
  add({ reserve, target, underruns }) {
    const levels = (this.#levels = [...this.#levels, reserve].slice(-POINTS));
    const top = axisTop([...levels, target]);
    const line = levels
      .map((level, at) => `${(100 * at) / (POINTS - 1)} ${100 - (100 * level) / top}`)
      .join(" ");
    find("#buffer-plot .line").setAttribute("d", `M${line}`);
    find("#buffer-plot .area").setAttribute("d", `M0 100 ${line}V100z`);
    find("#buffer-plot .target").setAttribute("d", `M0 ${100 - (100 * target) / top}h100`);
    find("#buffer-top").textContent = String(top);
    find("#buffer").textContent = String(reserve);
    find("#buffer-note").textContent = t(
      underruns === 1
        ? "Starts on {target} ms · 1 underrun"
        : "Starts on {target} ms · {underruns} underruns",
      { target, underruns },
    );
  }
}
