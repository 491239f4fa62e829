/** The user's turns and the tool items that a page has been told of, to find those it missed with the link. Pure. */

/** @import { Item } from "./events.js" */

/** Spaces are left out, since the server trims a turn and chooses how to join two. @param {string} text */
export const squeezed = (text) => text.replace(/\s/g, "");

/** @param {Item} item */
const keyOf = (item) => (item.type === "message" ? squeezed(item.content) : `${item.type} ${item.call_id}`);

/** @param {Item} item */
const isTracked = (item) => item.type !== "message" || item.role === "user";

export class SeenItems {
  #keys;

  /** @param {Item[]} items */
  constructor(items) {
    this.#keys = items.filter(isTracked).map(keyOf);
  }

  /**
   * @param {string} text
   * @param {boolean} continues it is joined to the last turn, which never has a call after it
   */
  addTurn(text, continues) {
    this.#keys.push((continues ? (this.#keys.pop() ?? "") : "") + squeezed(text));
  }

  /**
   * @param {Item} item a call or a result
   * @returns {boolean} whether it is new
   */
  addTool(item) {
    return !this.#keys.includes(keyOf(item)) && this.#keys.push(keyOf(item)) > 0;
  }

  /** @param {Item[]} stored */
  missedOf(stored) {
    const unmatched = [...this.#keys];
    return stored.filter(isTracked).filter((item) => {
      const at = unmatched.indexOf(keyOf(item));
      if (at >= 0) unmatched.splice(at, 1);
      return at < 0;
    });
  }
}
