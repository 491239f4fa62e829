/** The words, marks and mouth shapes of one utterance, given out as the playhead reaches them. Pure. */

/**
 * @typedef {{text: string, span: [number, number], start: number, end: number}} Word
 * @typedef {{name: string, start: number, end: number}} Viseme
 * @typedef {{name: string, start: number}} Mark
 */

export class Timeline {
  /** Only what is still to be heard is kept. @type {Word[]} */
  #words = [];
  /** @type {Viseme[]} */
  #visemes = [];
  /** @type {Mark[]} */
  #marks = [];
  /** The end of the last word given out. A correction may move that word, but it is not given out again. */
  #announced = 0;
  /** @type {Viseme} */
  #shape = { name: "sil", start: 0, end: 0 };

  /**
   * Takes a `timing` message, which replaces all earlier timing from its first start on.
   * @param {{words: Word[], visemes: Viseme[]}} timing
   */
  update({ words, visemes }) {
    const from = Math.min(words[0]?.start ?? Infinity, visemes[0]?.start ?? Infinity);
    this.#words = [...this.#words.filter((word) => word.start < from), ...words];
    this.#visemes = [...this.#visemes.filter((viseme) => viseme.start < from), ...visemes];
  }

  /** @param {Mark} mark */
  addMark(mark) {
    this.#marks.push(mark);
  }

  /**
   * Every mark that has been reached since the last call.
   * @param {number} position seconds
   */
  takeMarks(position) {
    return takeBegun(this.#marks, position);
  }

  /**
   * Every word that has begun since the last call, and the mouth's shape if it has changed.
   * @param {number} position seconds
   */
  advance(position) {
    const words = [];
    for (const word of takeBegun(this.#words, position)) {
      if (word.span[1] > this.#announced) words.push(word);
      this.#announced = Math.max(this.#announced, word.span[1]);
    }
    const before = this.#shape;
    this.#shape = takeBegun(this.#visemes, position).at(-1) ?? before;
    if (this.#shape.name !== "sil" && this.#shape.end <= position) {
      const start = this.#shape.end;
      this.#shape = { name: "sil", start, end: this.#visemes[0]?.start ?? start };
    }
    const changed = this.#shape !== before && (this.#shape.name !== "sil" || before.name !== "sil");
    return { words, viseme: changed ? this.#shape : undefined };
  }
}

/**
 * @template {{start: number}} T
 * @param {T[]} items
 * @param {number} position
 */
function takeBegun(items, position) {
  const count = items.findIndex((item) => item.start > position);
  return items.splice(0, count < 0 ? items.length : count);
}

/** A growing text that turns the server's offsets, which count code points, into string indices. */
export class SourceText {
  text = "";
  // Words come in order, so each search goes on from the last.
  #offset = 0;
  #index = 0;

  /** @param {string} piece */
  append(piece) {
    this.text += piece;
  }

  /** @param {number} offset */
  indexOf(offset) {
    if (offset < this.#offset) this.#offset = this.#index = 0;
    for (; this.#offset < offset && this.#index < this.text.length; this.#offset++) {
      this.#index += (this.text.codePointAt(this.#index) ?? 0) > 0xffff ? 2 : 1;
    }
    // Past the text that is known, the best guess is one index for each code point.
    return this.#index + offset - this.#offset;
  }

  /**
   * @param {[number, number]} span
   * @returns {[number, number]}
   */
  range([start, end]) {
    return [this.indexOf(start), this.indexOf(end)];
  }
}
