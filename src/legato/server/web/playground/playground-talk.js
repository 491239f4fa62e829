/** The Talk view: a conversation, its captions, and where each turn's time went. */

import { Conversation } from "./legato.js";
import { currentToken, get } from "./playground-access.js";
import { find, make, showProblem } from "./playground-dom.js";

/** @import { Events } from "./events.js" */

/** @type {Record<string, string>} */
const NOTICES = {
  idle_warning: "Still there? The conversation will pause soon.",
  taken_over: "This conversation was opened somewhere else, so it has stopped here.",
  recognizer_reconnecting: "The recogniser is reconnecting. Nothing that you say is lost.",
};
const STAGES = /** @type {const} */ ([
  ["endOfTurn", "End of turn"],
  ["recognition", "Recognition"],
  ["firstToken", "First token"],
  ["firstAudio", "First audio"],
]);
/** Ordinary speech has a level of about a tenth. */
const GLOW_GAIN = 8;

export class TalkView {
  #stage;
  #log = find("#turns");
  /** @type {Conversation | undefined} */
  #conversation;
  #microphone = false;
  /** The user's words while they may still change. @type {HTMLElement | undefined} */
  #partial;
  /** @type {{id: string, bubble: HTMLElement} | undefined} */
  #reply;

  /** @param {import("./playground-stage.js").Stage} stage */
  constructor(stage) {
    this.#stage = stage;
    find("#call").onclick = () => (this.#live && this.#microphone ? this.leave() : this.#start(true));
    find("#interrupt").onclick = () => this.stop();
    find("#persona").onchange = () => this.leave();
    find("#mute").onchange = () => this.#applyMute();
    find("#composer").onsubmit = (event) => {
      event.preventDefault();
      void this.#sendTyped();
    };
  }

  async enter() {
    const select = find("#persona", HTMLSelectElement);
    if (select.length) return;
    /** @type {{personas: {id: string}[]}} */
    const { personas } = await get("v1/personas");
    select.replaceChildren(...personas.map(({ id }) => new Option(id, id)));
  }

  stop() {
    this.#conversation?.interrupt();
  }

  leave() {
    this.#conversation?.close();
    this.#conversation = undefined;
  }

  get #live() {
    return !["closed", "suspended", undefined].includes(this.#conversation?.state);
  }

  /**
   * @param {boolean} microphone
   * @returns {Promise<boolean>} whether it started
   */
  async #start(microphone) {
    showProblem("");
    this.#microphone = microphone;
    const conversation = (this.#conversation ??= this.#makeConversation());
    this.#applyMute();
    try {
      const { demo } = await conversation.start({ microphone });
      find("#demo").hidden = !demo;
      return true;
    } catch (error) {
      const { message, status } = /** @type {any} */ (error);
      showProblem(message);
      if (status === 404) this.leave();
      if (status === 401) get("v1/personas").catch(() => {});
      return false;
    }
  }

  async #sendTyped() {
    const input = find("#message", HTMLInputElement);
    const text = input.value.trim();
    if (!text) return;
    // Emptied before the wait, so that a second Enter has nothing to send.
    input.value = "";
    try {
      if (this.#live || (await this.#start(false))) return this.#conversation?.say(text);
    } catch (error) {
      showProblem(/** @type {Error} */ (error).message);
    }
    input.value ||= text;
  }

  #applyMute() {
    if (this.#conversation) this.#conversation.muted = find("#mute", HTMLInputElement).checked;
  }

  #makeConversation() {
    const persona = find("#persona", HTMLSelectElement).value || undefined;
    const conversation = new Conversation({ token: currentToken, persona });
    this.#log.replaceChildren();
    this.#partial = this.#reply = undefined;
    this.#stage.follow(conversation);
    conversation.on("state", ({ state }) => this.#showState(state));
    conversation.on("transcript", (transcript) => this.#showTranscript(transcript));
    conversation.on("reply", (reply) => this.#showReply(reply));
    conversation.on("interrupted", (cut) => this.#cutReply(cut));
    conversation.on("latency", (latency) => this.#showLatency(latency));
    conversation.on("notice", ({ code }) => showProblem(NOTICES[code] ?? ""));
    conversation.on("microphone", ({ level }) => {
      if (conversation.state === "listening") this.#stage.face.glow(GLOW_GAIN * level);
    });
    return conversation;
  }

  /** @param {string} state */
  #showState(state) {
    this.#stage.setState({ closed: "ready", suspended: "paused" }[state] ?? state);
    const label = state === "suspended" ? "Resume" : "Start talking";
    find("#call").textContent = this.#live && this.#microphone ? "Hang up" : label;
    if (state === "suspended") showProblem("");
    // Reply ids are only unique on one socket.
    if (state.endsWith("connecting")) this.#reply = undefined;
  }

  /** @param {Events["transcript"]} transcript */
  #showTranscript({ text, final }) {
    const bubble = this.#partial ?? this.#addBubble("user");
    bubble.textContent = text;
    bubble.classList.toggle("partial", !final);
    if (!text) bubble.remove();
    this.#partial = final || !text ? undefined : bubble;
    if (final && Object.values(NOTICES).includes(find("#problem").textContent)) showProblem("");
    this.#scroll();
  }

  /** @param {Events["reply"]} reply */
  #showReply({ id, text }) {
    this.#bubbleOf(id).append(text);
    this.#stage.addText(text);
    this.#scroll();
  }

  /** @param {Events["interrupted"]} cut */
  #cutReply({ id, heard }) {
    if (this.#reply?.id !== id) return;
    const { bubble } = this.#reply;
    bubble.textContent = bubble.textContent.slice(0, heard);
    bubble.classList.add("interrupted");
    if (heard === 0) bubble.remove();
  }

  /** @param {Events["latency"]} latency */
  #showLatency(latency) {
    const milliseconds = (/** @type {number} */ seconds) => (1000 * seconds).toFixed(0);
    const parts = STAGES.map(([stage]) => {
      const part = make("span", "");
      part.style.flexGrow = milliseconds(latency[stage]);
      return part;
    });
    const legend = STAGES.map(([stage, label]) =>
      make("span", "", `${label} ${milliseconds(latency[stage])}`),
    );
    const total = make("b", "", `${milliseconds(latency.total)} ms`);
    this.#bubbleOf(latency.id).after(
      make("div", "latency", make("div", "", ...parts), make("p", "", ...legend, total)),
    );
    this.#stage.firstAudio.add(1000 * latency.total);
    this.#scroll();
  }

  /** @param {string} id */
  #bubbleOf(id) {
    if (this.#reply?.id !== id) {
      this.#reply = { id, bubble: this.#addBubble("assistant") };
      this.#stage.clearText();
    }
    return this.#reply.bubble;
  }

  /** @param {string} role */
  #addBubble(role) {
    return this.#log.appendChild(Object.assign(make("p", `turn ${role}`), { dir: "auto" }));
  }

  #scroll() {
    this.#log.scrollTop = this.#log.scrollHeight;
  }
}
