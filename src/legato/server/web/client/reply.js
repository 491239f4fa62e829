/** A reply's text, which starts to arrive before its sound does, and how far it has been heard. Pure. */

import { SourceText } from "./timeline.js";

export class Reply {
  source = new SourceText();
  /** The last two that have begun. @type {import("./events.js").Events["word"][]} */
  words = [];
  played = 0;
  /** `cut` once the page has been told where. @type {"played" | "cut" | undefined} */
  outcome;

  /** @param {boolean} continues it is the rest of a reply that a lost link cut */
  constructor(id = "", continues = false) {
    this.id = id;
    this.continues = continues;
  }

  /** By the server's rule: a word is heard once playback has passed its middle. */
  get heard() {
    return this.words.filter(({ start, end }) => start + end <= 2 * this.played).at(-1)?.range[1] ?? 0;
  }
}
