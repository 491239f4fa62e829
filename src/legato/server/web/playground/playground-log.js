/** The Talk view's bubbles: turns, tool calls, and where each reply's time went. */

import { find, make } from "./playground-dom.js";
import { t } from "./playground-language.js";

/** @import { Events, Item } from "./events.js" */

const STAGES = /** @type {const} */ ([
  ["endOfTurn", "End of turn"],
  ["recognition", "Recognition"],
  ["firstToken", "First token"],
  ["firstAudio", "First audio"],
]);

/** What goes between two parts of one turn. @param {string} before */
const gapAfter = (before) => (/(^|[\s\p{Script=Han}\u3000-\u303f\uff00-\uffef])$/u.test(before) ? "" : " ");

/**
 * @param {string} role
 * @param {string} text
 */
const bubbleOf = (role, text) => Object.assign(make("p", `turn ${role}`, text), { dir: "auto" });

/**
 * @param {HTMLElement} bubble
 * @param {"interrupted" | "sending"} note
 * @param {boolean} isSo
 */
function annotate(bubble, note, isSo) {
  bubble.classList.toggle(note, isSo);
  bubble.dataset.note = isSo ? t(note) : "";
}

export class TurnLog {
  #log = find("#turns");
  /** The user's words while they may still change. @type {HTMLElement | undefined} */
  #partial;
  /** Typed, and not yet stored by the server. They stay at the end. @type {HTMLElement[]} */
  #typed = [];
  /** `before` was heard before a lost link. @type {{id: string, bubble: HTMLElement, before: string, text: string, open: boolean} | undefined} */
  #reply;
  /** By the call's id. @type {Map<string, HTMLElement>} */
  #calls = new Map();

  /** @param {Item[]} items the stored conversation, in place of what is shown */
  show(items) {
    this.#partial = this.#reply = undefined;
    this.#calls.clear();
    this.#log.replaceChildren(...this.#typed);
    for (const item of items) {
      if (item.type !== "message") this.#addTool(item, t("no result"));
      else
        annotate(
          this.#add(bubbleOf(item.role, item.content)),
          "interrupted",
          item.interrupted && item.role !== "user",
        );
    }
    this.#scroll();
  }

  /** @param {string} text */
  typed(text) {
    const bubble = this.#log.appendChild(bubbleOf("user", text));
    annotate(bubble, "sending", true);
    this.#typed.push(bubble);
    this.#scroll();
    return bubble;
  }

  /** Removes typed turns that the server has not stored, and gives their text. */
  takeBack(bubbles = this.#typed) {
    const taken = this.#typed.filter((bubble) => bubbles.includes(bubble));
    this.#typed = this.#typed.filter((bubble) => !taken.includes(bubble));
    for (const bubble of taken) bubble.remove();
    return taken.map((bubble) => bubble.textContent);
  }

  /** The link is gone. A later one may use a reply's id again. */
  disconnected() {
    this.transcript({ text: "", final: false, continues: false });
    if (this.#reply) this.#reply.open = false;
  }

  /** @param {Events["transcript"]} transcript */
  transcript({ text, final, continues }) {
    this.#partial?.remove();
    this.#partial = undefined;
    if (!text) return;
    if (final) this.takeBack(this.#typed.filter((bubble) => bubble.textContent === text).slice(0, 1));
    const last = [...this.#log.querySelectorAll(".user:not(.sending)")].at(-1);
    if (continues && last) {
      while (last.nextElementSibling?.matches(":not(.sending)")) last.nextElementSibling.remove();
      last.append(gapAfter(last.textContent) + text);
    } else if (final) this.#add(bubbleOf("user", text));
    else this.#partial = this.#add(bubbleOf("user partial", text));
    if (final) this.#reply = undefined;
    this.#scroll();
  }

  /**
   * @param {Events["reply"]} piece
   * @returns {boolean} whether it is the first of its reply
   */
  reply({ id, text, continues }) {
    let reply = this.#reply;
    const isFirst = !(reply?.open && reply.id === id);
    if (!reply || isFirst) {
      const bubble =
        continues && reply?.bubble.isConnected ? reply.bubble : this.#add(bubbleOf("assistant", ""));
      reply = this.#reply = { id, bubble, before: bubble.textContent, text: "", open: true };
      annotate(bubble, "interrupted", false);
      bubble.append(gapAfter(reply.before));
    }
    reply.text += text;
    reply.bubble.append(text);
    this.#scroll();
    return isFirst;
  }

  /** @param {Events["interrupted"]} cut */
  cut({ id, heard }) {
    if (this.#reply?.id !== id) return;
    const { bubble, before, text } = this.#reply;
    bubble.textContent = before + (heard ? gapAfter(before) + text.slice(0, heard) : "");
    annotate(bubble, "interrupted", true);
    if (!bubble.textContent) bubble.remove();
    else if (!bubble.isConnected) this.#add(bubble);
  }

  /** @param {Item} item */
  tool(item) {
    this.#addTool(item, t("running"));
    this.#scroll();
  }

  /** @param {Events["latency"]} latency */
  latency(latency) {
    const milliseconds = (/** @type {number} */ seconds) => (1000 * seconds).toFixed(0);
    const parts = STAGES.map(([stage]) => {
      const part = make("span", "");
      part.style.flexGrow = milliseconds(latency[stage]);
      return part;
    });
    const legend = STAGES.map(([stage, label]) =>
      make("span", "", `${t(label)} ${milliseconds(latency[stage])}`),
    );
    const total = make("b", "", `${milliseconds(latency.total)} ms`);
    this.#reply?.bubble.after(
      make("div", "latency", make("div", "", ...parts), make("p", "", ...legend, total)),
    );
    this.#scroll();
  }

  /**
   * @param {Item} item
   * @param {string} note what to say of a call until it has a result
   */
  #addTool(item, note) {
    if (item.type === "tool_call") {
      const title = make("summary", "", `${t("Tool")} `, make("code", "", item.name));
      const row = make("details", "tool", title, make("pre", "", JSON.stringify(item.arguments, null, 1)));
      title.dataset.note = note;
      this.#calls.set(item.call_id, row);
      // A reply's text and its calls come at different paces, so the calls go above it and do not split it.
      if (this.#reply?.bubble.isConnected) this.#reply.bubble.before(row);
      else this.#add(row);
    } else if (item.type === "tool_result") {
      const row = this.#calls.get(item.call_id);
      row?.querySelector("summary")?.removeAttribute("data-note");
      row?.append(make("pre", "output", item.output));
    }
  }

  /** @param {HTMLElement} element */
  #add(element) {
    return this.#log.insertBefore(element, this.#typed[0] ?? null);
  }

  #scroll() {
    this.#log.scrollTop = this.#log.scrollHeight;
  }
}
