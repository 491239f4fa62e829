/** What both views show: the face, the lit words, the state and the plots. */

import { find, make, showProblem } from "./playground-dom.js";
import { Face } from "./playground-face.js";
import { BufferPlot, FirstAudioPlot } from "./playground-plots.js";

/** @import { Conversation, Speaker } from "./legato.js" */

/** @type {Record<string, string>} */
const FORMAT_NAMES = { pcm: "PCM", opus: "Opus", mp3: "MP3", webm: "Opus in WebM" };
const FORMAT_REASONS = { slow_link: "the link is slow", unsupported: "this browser lacks the codec" };
/** String indices laid out on each side of the lit word, so that a book costs no more than a page. */
const CONTEXT = 2000;

/** @param {{voice?: string | null, download?: boolean}} wait */
function showLoading({ voice, download }) {
  const message = download
    ? `Downloading the voice ${voice}. This happens only once.`
    : `Loading the voice ${voice}.`;
  find("#loading").textContent = voice ? message : "";
}

export class Stage {
  face = new Face();
  firstAudio = new FirstAudioPlot();
  #buffer = new BufferPlot();
  #text = "";
  /** @type {[number, number]} */
  #lit = [0, 0];

  /** @param {Speaker | Conversation} client */
  follow(client) {
    const because = new Map();
    client.on("format", ({ format, reason }) => because.set(format, `, as ${FORMAT_REASONS[reason]}`));
    client.on("start", ({ format }) => {
      find("#stream").textContent = FORMAT_NAMES[format] + (because.get(format) ?? "");
    });
    client.on("word", ({ range }) => this.#light(range));
    client.on("viseme", ({ name }) => this.face.show(name));
    client.on("buffer", (buffer) => this.#buffer.add(buffer));
    client.on("end", () => this.#light([this.#lit[1], this.#lit[1]]));
    client.on("blocked", ({ blocked }) => (find("#blocked").hidden = !blocked));
    client.on("skipped", ({ text, reason }) => showProblem(`Skipped “${text}”: ${reason}`));
    client.on("loading", showLoading);
    client.on("end", () => showLoading({}));
    client.on("error", ({ message }) => showProblem(message));
  }

  /** @param {string} state */
  setState(state) {
    find("#stage").dataset.state = state;
    find("#state").textContent = state[0].toUpperCase() + state.slice(1);
  }

  clearText() {
    this.#text = "";
    this.#light([0, 0]);
  }

  /** @param {string} text */
  addText(text) {
    this.#text += text;
    this.#light(this.#lit);
  }

  /** @param {[number, number]} range */
  #light([start, end]) {
    this.#lit = [start, end];
    const caption = find("#caption");
    // The window moves in steps, so that lines are not broken afresh at every word.
    const from = Math.max(0, start - (start % CONTEXT) - CONTEXT);
    const heard = make("span", "heard", this.#text.slice(from, start));
    const word = make("mark", "", this.#text.slice(start, end));
    caption.replaceChildren(...(this.#text ? [heard, word, this.#text.slice(end, end + CONTEXT)] : []));
    caption.scrollTop = word.offsetTop + (word.offsetHeight - caption.clientHeight) / 2;
  }
}
