/** The Speech view: text in a box, spoken. */

import { Speaker } from "./legato.js";
import { currentToken, get } from "./playground-access.js";
import { find, showProblem } from "./playground-dom.js";

/** About what a tokeniser makes: a few letters with the space before them, or one Chinese character. */
const TOKEN = /\s*(?:\p{Script=Han}|[^\s\p{Script=Han}]{1,5})|\s+/gu;
const TOKENS_PER_SECOND = 40;

/** @type {(id: string) => any} */
const chosen = (id) => find(id, HTMLSelectElement).value || undefined;

/** The options under "Directions". A line of the table that has no `=` is shown as a problem. */
function directions() {
  const isOn = (/** @type {string} */ id) => find(id, HTMLInputElement).checked;
  const lines = find("#pronunciations", HTMLTextAreaElement).value.split("\n");
  const entries = lines.filter((line) => line.trim()).map((line) => /^(.+)=(.*)$/.exec(line) ?? line);
  const bad = entries.find((entry) => typeof entry === "string");
  showProblem(bad ? `Write “${bad}” as in: SQL = sequel` : "");
  const pairs = entries.filter((entry) => typeof entry !== "string");
  return {
    ssml: isOn("#ssml"),
    skip: /** @type {const} */ (["actions", "code"]).filter((part) => isOn(`#skip-${part}`)),
    pronunciations: Object.fromEntries(pairs.map(([, written, spoken]) => [written.trim(), spoken.trim()])),
  };
}

export class SpeakView {
  #stage;
  /** @type {Speaker | undefined} */
  #speaker;
  #presses = 0;
  #pressedAt = 0;

  /** @param {import("./playground-stage.js").Stage} stage */
  constructor(stage) {
    this.#stage = stage;
    const form = find("#speak-view", HTMLFormElement);
    form.onsubmit = (event) => {
      event.preventDefault();
      void this.#speak();
    };
    form.onkeydown = ({ key, ctrlKey, metaKey }) => {
      if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
    };
    find("#stop").onclick = () => this.stop();
    find("#reserve").onchange = () => this.#makeSpeaker();
  }

  async enter() {
    const select = find("#voice", HTMLSelectElement);
    if (select.length) return;
    /** @type {{voices: {id: string, installed: boolean}[], default: string}} */
    const { voices, default: first } = await get("v1/audio/voices");
    const names = new Set([first, ...voices.filter((voice) => voice.installed).map((voice) => voice.id)]);
    select.replaceChildren(...[...names].map((name) => new Option(name.replace(/^piper:/, ""), name)));
    if (!this.#speaker) this.#makeSpeaker();
  }

  stop() {
    this.#speaker?.cancel();
  }

  leave() {
    this.stop();
  }

  #makeSpeaker() {
    this.#speaker?.close();
    const speaker = (this.#speaker = new Speaker({ token: currentToken, reserve: chosen("#reserve") }));
    this.#stage.follow(speaker);
    speaker.on("start", () => {
      this.#stage.setState("speaking");
      this.#stage.firstAudio.add(performance.now() - this.#pressedAt);
    });
    speaker.on("mark", ({ name }) => (find("#state").textContent = `Speaking, at the mark “${name}”`));
    // A refused socket gives no reason. A request does, and asks for a key if that is what is missing.
    speaker.on("error", ({ code }) => code === "connection_failed" && get("v1/models").catch(() => {}));
    return speaker;
  }

  async #speak() {
    const press = ++this.#presses;
    const speaker = this.#speaker ?? this.#makeSpeaker();
    const text = find("#text", HTMLTextAreaElement).value;
    const asTokens = find("#tokens", HTMLInputElement).checked;
    this.#pressedAt = performance.now();
    speaker.cancel();
    const options = { voice: chosen("#voice"), format: chosen("#format"), ...directions() };
    const spoken = speaker.say(asTokens ? this.#tokens(text, press) : text, options);
    this.#stage.setState("starting");
    this.#stage.clearText();
    if (!asTokens) this.#stage.addText(text);
    const reason = await spoken;
    // The voices are still missing if the key was given, or the server came up, after the page loaded.
    if (reason === "complete") this.enter().catch((error) => showProblem(error.message));
    if (press === this.#presses) this.#stage.setState(reason === "failed" ? "failed" : "ready");
  }

  /**
   * @param {string} text
   * @param {number} press
   */
  async *#tokens(text, press) {
    let due = performance.now();
    for (const [token] of text.matchAll(TOKEN)) {
      await new Promise((resolve) => setTimeout(resolve, due - performance.now()));
      due += 1000 / TOKENS_PER_SECOND;
      yield token;
      if (press === this.#presses) this.#stage.addText(token);
    }
  }
}
