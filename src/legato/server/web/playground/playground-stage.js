/** What both views show: the face, the lit words, the state and the plots. */

import { find, make } from "./playground-dom.js";
import { Face } from "./playground-face.js";
import { t } from "./playground-language.js";
import { BufferPlot, FirstAudioPlot } from "./playground-plots.js";
import { describe, showProblem } from "./playground-problems.js";

/** @import { Conversation, Speaker } from "./legato.js" */

/** @type {Record<string, string>} */
const FORMAT_NAMES = { pcm: "PCM", opus: "Opus", mp3: "MP3", webm: t("Opus in WebM") };
const FORMAT_REASONS = /** @type {const} */ ({
  slow_link: "{format}, as the link is slow",
  unsupported: "{format}, as this browser lacks the codec",
});
/** How many skipped pieces the banner quotes, and how many characters of each. All are struck out in the caption. */
const QUOTED = 3;
const QUOTE = 20;
/** String indices laid out on each side of the lit word, so that a book costs no more than a page. */
const CONTEXT = 2000;

/** @param {{voice?: string | null, download?: boolean}} wait */
function showLoading({ voice, download }) {
  const message = download
    ? t("Downloading the voice {voice}. This happens only once.", { voice })
    : t("Loading the voice {voice}.", { voice });
  find("#loading").textContent = voice ? message : "";
}

export class Stage {
  face = new Face();
  firstAudio = new FirstAudioPlot();
  #buffer = new BufferPlot();
  #text = "";
  /** @type {[number, number]} */
  #lit = [0, 0];
  /** Of the text that is shown. @type {import("./events.js").Events["skipped"][]} */
  #skipped = [];

  /** @param {Speaker | Conversation} client */
  follow(client) {
    const because = new Map();
    client.on("format", ({ format, reason }) => because.set(format, FORMAT_REASONS[reason]));
    client.on("start", ({ format }) => {
      const name = FORMAT_NAMES[format];
      find("#stream").textContent = because.has(format) ? t(because.get(format), { format: name }) : name;
    });
    client.on("word", ({ range }) => this.#light(range));
    client.on("viseme", ({ name }) => this.face.show(name));
    client.on("buffer", (buffer) => this.#buffer.add(buffer));
    client.on("end", () => this.#light([this.#lit[1], this.#lit[1]]));
    client.on("blocked", ({ blocked }) => (find("#blocked").hidden = !blocked));
    client.on("skipped", (skipped) => {
      this.#skipped.push(skipped);
      this.#light(this.#lit);
      this.#showProblems();
    });
    client.on("loading", showLoading);
    client.on("end", () => showLoading({}));
    client.on("error", (error) => this.#showProblems(error));
  }

  /** @param {import("./playground-language.js").Phrase} state */
  setState(state) {
    find("#stage").dataset.state = state.toLowerCase();
    find("#state").textContent = t(state);
  }

  clearText() {
    this.#text = "";
    this.#skipped = [];
    this.#light([0, 0]);
  }

  /** @param {string} text */
  addText(text) {
    this.#text += text;
    this.#light(this.#lit);
  }

  /** @param {{message: string}} [error] */
  #showProblems(error) {
    const quotes = this.#skipped.slice(0, QUOTED).map(({ text }) => {
      const characters = [...text.trim()];
      return `“${characters.slice(0, QUOTE).join("")}${characters.length > QUOTE ? "…" : ""}”`;
    });
    if (this.#skipped.length > QUOTED)
      quotes.push(t("{count} more", { count: this.#skipped.length - QUOTED }));
    const pieces = new Intl.ListFormat(document.documentElement.lang).format(quotes);
    const reasons = this.#skipped.map(({ reason }) => reason);
    // When nothing could be said, the error repeats the reason.
    if (error && !reasons.includes(error.message)) reasons.unshift(describe(error));
    showProblem(pieces && t("Skipped {pieces}.", { pieces }), ...reasons);
  }

  /**
   * A stretch of the text, with what was skipped struck out.
   * @param {number} from
   * @param {number} to
   */
  #stretch(from, to) {
    const parts = [];
    for (const [start, end] of this.#skipped.map(({ range }) => range).sort(([a], [b]) => a - b)) {
      if (end <= from || start >= to) continue;
      const [first, last] = [Math.max(from, start), Math.min(to, end)];
      parts.push(this.#text.slice(from, first), make("s", "", this.#text.slice(first, last)));
      from = last;
    }
    return [...parts, this.#text.slice(from, to)];
  }

  /** @param {[number, number]} range */
  #light([start, end]) {
    this.#lit = [start, end];
    const caption = find("#caption");
    // The window moves in steps, so that lines are not broken afresh at every word.
    const from = Math.max(0, start - (start % CONTEXT) - CONTEXT);
    const heard = make("span", "heard", ...this.#stretch(from, start));
    const word = make("mark", "", this.#text.slice(start, end));
    caption.replaceChildren(...(this.#text ? [heard, word, ...this.#stretch(end, end + CONTEXT)] : []));
    caption.scrollTop = word.offsetTop + (word.offsetHeight - caption.clientHeight) / 2;
  }
}
