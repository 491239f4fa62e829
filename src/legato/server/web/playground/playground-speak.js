/** The Speech view: text in a box, spoken. */

import { Speaker } from "./legato.js";
import { currentToken, renewAccess, request } from "./playground-access.js";
import { find } from "./playground-dom.js";
import { t } from "./playground-language.js";
import { showError, showProblem } from "./playground-problems.js";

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
  if (bad) showProblem(t("Write “{line}” as in: SQL = sequel", { line: bad }));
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
  /** A choice has been made that takes a new Speaker, which waits until this one has finished. */
  #outdated = false;
  #busy = false;
  #presses = 0;
  /** Of the latest press. */
  #outcome = { pressedAt: 0, heard: false, skipped: false, error: "" };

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
    find("#reserve").onchange = () => this.#renewSpeaker();
    // A Speaker that has met a slow link keeps to Opus.
    find("#format").onchange = () => chosen("#format") === "pcm" && this.#renewSpeaker();
  }

  async enter() {
    await this.#listVoices();
    if (!this.#speaker) this.#makeSpeaker();
  }

  stop() {
    this.#speaker?.cancel();
  }

  leave() {
    this.#presses++;
    this.#busy = false;
    this.stop();
  }

  async #listVoices() {
    /** @type {{voices: {id: string, installed: boolean}[], default: string}} */
    const { voices, default: first } = await request("v1/audio/voices");
    const select = find("#voice", HTMLSelectElement);
    const names = new Set([first, ...voices.filter((voice) => voice.installed).map((voice) => voice.id)]);
    // Options are changed one by one, so that the choice stays and an open list does not close.
    for (const option of [...select.options]) if (!names.delete(option.value)) option.remove();
    select.append(...[...names].map((name) => new Option(name.replace(/^piper:/, ""), name)));
  }

  #renewSpeaker() {
    this.#outdated = true;
    if (!this.#busy) this.#makeSpeaker();
  }

  #makeSpeaker() {
    this.#speaker?.close();
    this.#outdated = false;
    const speaker = (this.#speaker = new Speaker({ token: currentToken, reserve: chosen("#reserve") }));
    this.#stage.follow(speaker);
    speaker.on("start", () => {
      this.#outcome.heard = true;
      this.#stage.setState("Speaking");
      this.#stage.firstAudio.add(performance.now() - this.#outcome.pressedAt);
    });
    speaker.on(
      "mark",
      ({ name }) => (find("#state").textContent = t("Speaking, at the mark “{name}”", { name })),
    );
    speaker.on("skipped", () => (this.#outcome.skipped = true));
    speaker.on("error", ({ code }) => (this.#outcome.error = code));
    speaker.on("format", ({ format, reason }) => {
      if (reason === "slow_link") find("#format", HTMLSelectElement).value = format;
    });
    return speaker;
  }

  async #speak() {
    const press = ++this.#presses;
    const speaker = !this.#speaker || this.#outdated ? this.#makeSpeaker() : this.#speaker;
    speaker.cancel();
    // Sound is unlocked now, since the key may take a while to type.
    speaker.push("");
    this.#busy = true;
    showProblem("");
    this.#stage.clearText();
    this.#stage.setState("Starting");
    let failed = true;
    try {
      failed = (await this.#say(speaker, press)) === "failed";
      const refused = failed && press === this.#presses && this.#outcome.error === "connection_failed";
      if (refused && (await renewAccess())) failed = (await this.#say(speaker, press)) === "failed";
    } catch (error) {
      showError(error);
    }
    if (press !== this.#presses) return;
    this.#busy = false;
    this.#stage.setState(failed ? "Failed" : "Ready");
    // The text may have had a voice installed, or the server may have come up after the page.
    if (!failed) this.#listVoices().catch(showError);
  }

  /**
   * @param {Speaker} speaker
   * @param {number} press
   */
  async #say(speaker, press) {
    await currentToken();
    if (press !== this.#presses) return "cancelled";
    const text = find("#text", HTMLTextAreaElement).value;
    const asTokens = find("#tokens", HTMLInputElement).checked;
    const outcome = (this.#outcome = {
      pressedAt: performance.now(),
      heard: false,
      skipped: false,
      error: "",
    });
    const options = { voice: chosen("#voice"), format: chosen("#format"), ...directions() };
    const spoken = speaker.say(asTokens ? this.#tokens(text, press) : text, options);
    this.#stage.clearText();
    if (!asTokens) this.#stage.addText(text);
    const reason = await spoken;
    if (reason === "complete" && !outcome.heard && !outcome.skipped)
      showProblem(t("There is nothing to say. Type some words."));
    return reason;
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
