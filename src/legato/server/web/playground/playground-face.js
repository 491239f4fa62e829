/** A drawn mouth that eases from one viseme to the next. */

import { find, make } from "./playground-dom.js";

/** Half width, opening, roundness (0 to 1), teeth showing, and lift of the tongue. @type {Record<string, number[]>} */
const SHAPES = {
  sil: [21, 0, 0, 0, 0],
  PP: [17, 0, 0.6, 0, 0],
  FF: [21, 6, 0.2, 7, 0],
  TH: [21, 12, 0.2, 4, 6],
  DD: [22, 14, 0.2, 5, 3],
  kk: [22, 18, 0.25, 4, 0],
  CH: [17, 15, 0.7, 8, 0],
  SS: [25, 9, 0.1, 8, 0],
  nn: [21, 11, 0.2, 4, 3],
  RR: [15, 14, 0.75, 3, 0],
  aa: [22, 33, 0.4, 5, 0],
  E: [26, 21, 0.15, 6, 0],
  I: [27, 14, 0.05, 6, 0],
  O: [15, 29, 1, 0, 0],
  U: [10, 17, 1, 0, 0],
};
/** Milliseconds for the mouth to go two thirds of the way. Speech has about a dozen shapes a second. */
const EASING = 28;

export class Face {
  #shape = SHAPES.sil;
  #goal = SHAPES.sil;
  #drawnAt = 0;
  #moving = false;
  #labels = Object.keys(SHAPES).map((name) => make("li", "", name));

  constructor() {
    find("#visemes").append(...this.#labels);
    this.show("sil");
  }

  /** @param {string} viseme */
  show(viseme) {
    this.#goal = SHAPES[viseme] ?? SHAPES.sil;
    find("#face").dataset.viseme = viseme;
    for (const label of this.#labels) label.classList.toggle("current", label.textContent === viseme);
    this.glow(this.#goal[1] / SHAPES.aa[1]);
    if (this.#moving) return;
    this.#moving = true;
    this.#drawnAt = performance.now();
    requestAnimationFrame(() => this.#move());
  }

  /** @param {number} level 0 to 1 */
  glow(level) {
    find("#face").style.setProperty("--level", Math.min(1, level).toFixed(2));
  }

  #move() {
    const now = performance.now();
    const share = 1 - Math.exp((this.#drawnAt - now) / EASING);
    this.#drawnAt = now;
    this.#shape = this.#shape.map((value, at) => value + share * (this.#goal[at] - value));
    draw(this.#shape);
    this.#moving = this.#shape.some((value, at) => Math.abs(value - this.#goal[at]) > 0.02);
    if (this.#moving) requestAnimationFrame(() => this.#move());
  }
}

/** @param {number[]} shape */
function draw([width, opening, roundness, teeth, lift]) {
  const corner = -8 * (1 - roundness);
  // The middles of the lips. A round mouth opens about its centre, a wide one mostly downwards.
  const top = 2 - opening * (0.3 + 0.2 * roundness);
  const bottom = top + opening;
  const handle = width * (0.55 + 0.45 * Math.min(1, opening / 18));
  // A cubic curve gets three quarters of the way to its control points.
  const [upper, lower] = [top, bottom].map((middle) => corner + (middle - corner) / 0.75);
  find("#lips").setAttribute(
    "d",
    `M${-width} ${corner}C${-handle} ${upper} ${handle} ${upper} ${width} ${corner}` +
      `C${handle} ${lower} ${-handle} ${lower} ${-width} ${corner}Z`,
  );
  find("#teeth").setAttribute("y", String(top + teeth + 1 - 30));
  find("#tongue").setAttribute("cy", String(bottom + 11 - opening / 3 - lift));
}
