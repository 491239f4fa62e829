/** The Talk view: one conversation at a time, which outlives the page. */

import { Conversation } from "./legato.js";
import { currentToken, renewAccess, request } from "./playground-access.js";
import { find } from "./playground-dom.js";
import { HistoryDialog, pathOf } from "./playground-history.js";
import { t } from "./playground-language.js";
import { TurnLog } from "./playground-log.js";
import { currentId, remember } from "./playground-memory.js";
import { showError, showProblem } from "./playground-problems.js";

/** @import { Phrase } from "./playground-language.js" */

/** @type {Record<string, Phrase>} */
const NOTICES = {
  idle_warning: "Still there? The conversation will pause soon.",
  taken_over: "This conversation was opened somewhere else, so it has stopped here.",
  recognizer_reconnecting: "The recogniser is reconnecting. Nothing that you say is lost.",
  not_understood: "That was not understood. Please say it again.",
  hung_up: "The assistant has hung up.",
};
/** @type {Record<string, Phrase>} */
const STATES = {
  connecting: "Connecting",
  reconnecting: "Reconnecting",
  listening: "Listening",
  thinking: "Thinking",
  speaking: "Speaking",
};
/** Ordinary speech has a level of about a tenth. */
const GLOW_GAIN = 8;

export class TalkView {
  #stage;
  #log = new TurnLog();
  #input = find("#message", HTMLInputElement);
  #persona = find("#persona", HTMLSelectElement);
  #id = currentId();
  /** Only while it is connected, or trying to be. @type {Conversation | undefined} */
  #conversation;
  #microphone = false;
  #ended = false;
  #shown = false;
  /** Counts what makes an answer that is still on its way out of date. */
  #changes = 0;

  /** @param {import("./playground-stage.js").Stage} stage */
  constructor(stage) {
    this.#stage = stage;
    new HistoryDialog({
      current: () => this.#id,
      open: (id) => id === this.#id || this.#switchTo(id),
      deleted: (id) => id === this.#id && this.#deleted(),
    });
    find("#call").onclick = () => this.#talk();
    find("#hang-up").onclick = () => this.#disconnect(true);
    find("#interrupt").onclick = () => this.stop();
    find("#new").onclick = () => this.#switchTo(undefined);
    find("#mute").onchange = () => this.#applyMute();
    find("#composer").onsubmit = (event) => {
      event.preventDefault();
      this.#sendTyped();
    };
  }

  async enter() {
    this.#shown = true;
    this.#render();
    /** @type {{personas: {id: string}[]}} */
    const { personas } = await request("v1/personas");
    for (const { id } of personas) this.#offerPersona(id);
    if (!this.#conversation) await this.#read();
  }

  stop() {
    this.#conversation?.interrupt();
  }

  leave() {
    this.#shown = false;
    this.#disconnect(false);
  }

  /** Shows the stored conversation. It does not connect, which would take it from another tab. */
  async #read() {
    if (!this.#id) return;
    const change = ++this.#changes;
    try {
      const stored = await request(pathOf(this.#id));
      if (change !== this.#changes) return;
      this.#ended = stored.status === "ended";
      this.#showStored(stored);
    } catch (error) {
      if (change === this.#changes) this.#fail(error);
    }
  }

  /** @param {import("./conversation.js").Details} stored */
  #showStored({ id, persona, demo, items }) {
    remember((this.#id = id));
    this.#offerPersona(persona);
    this.#persona.value = persona;
    find("#demo").hidden = !demo;
    this.#log.show(items);
    this.#render();
  }

  /** @param {string} id */
  #offerPersona(id) {
    if (![...this.#persona.options].some(({ value }) => value === id)) this.#persona.add(new Option(id, id));
  }

  /** @param {string | undefined} id none for a new one */
  #switchTo(id) {
    this.#disconnect(false);
    remember((this.#id = id) ?? "");
    this.#ended = false;
    showProblem("");
    this.#log.show([]);
    this.#stage.clearText();
    this.#render();
    void this.#read();
  }

  #deleted() {
    this.#switchTo(undefined);
    showProblem(t("This conversation has been deleted."));
  }

  /** @param {any} error */
  #fail(error) {
    if (error.status === 404 && this.#id) this.#deleted();
    else showError(error);
  }

  /** @param {boolean} hangUp */
  #disconnect(hangUp) {
    const conversation = this.#conversation;
    this.#changes++;
    if (!conversation) return;
    this.#conversation = undefined;
    this.#ended ||= hangUp;
    if (!this.#id && conversation.id) remember((this.#id = conversation.id));
    if (!hangUp) conversation.pause();
    conversation.close();
    this.#log.disconnected();
    this.#giveBack(this.#log.takeBack());
    this.#render();
  }

  /** @param {string[]} texts typed, and never stored */
  #giveBack(texts) {
    if (texts.length) this.#input.value = [...texts, this.#input.value].join(" ").trim();
  }

  #talk() {
    if (!this.#conversation) return void this.#start(true);
    showProblem("");
    this.#microphone = true;
    void this.#conversation.listen();
    this.#render();
  }

  /** @param {boolean} microphone */
  async #start(microphone) {
    showProblem("");
    this.#changes++;
    this.#microphone = microphone;
    this.#ended = false;
    const conversation = (this.#conversation = this.#makeConversation());
    this.#applyMute();
    const id = this.#id;
    const starting = conversation.start({ microphone });
    this.#render();
    try {
      const stored = await starting;
      if (conversation === this.#conversation) this.#showStored(stored);
    } catch (error) {
      const hasMovedOn = this.#conversation ? this.#conversation !== conversation : id && id !== this.#id;
      if (hasMovedOn) return;
      this.#disconnect(false);
      this.#fail(error);
      if (/** @type {any} */ (error).status === 401) renewAccess().catch(showError);
    }
  }

  #sendTyped() {
    const text = this.#input.value.trim();
    if (!text) return;
    if (!this.#conversation) void this.#start(false);
    try {
      this.#conversation?.say(text);
      this.#log.typed(text);
      this.#input.value = "";
    } catch (error) {
      showError(error);
    }
  }

  #applyMute() {
    if (this.#conversation) this.#conversation.muted = find("#mute", HTMLInputElement).checked;
  }

  #makeConversation() {
    const persona = this.#persona.value || undefined;
    const conversation = new Conversation({ token: currentToken, id: this.#id, persona });
    let before = "";
    this.#stage.follow(conversation);
    conversation.on("state", ({ state }) => {
      if (conversation !== this.#conversation) return;
      // What went wrong with the link, and the warning of a pause, no longer hold.
      if ((before === "reconnecting" && state !== "closed") || state === "suspended") showProblem("");
      before = state;
      if (state === "reconnecting") this.#log.disconnected();
      if (state in STATES) this.#render();
      else this.#disconnect(false);
    });
    conversation.on("transcript", (transcript) => {
      this.#log.transcript(transcript);
      if (transcript.final) showProblem("");
    });
    conversation.on("reply", (piece) => {
      if (this.#log.reply(piece)) this.#stage.clearText();
      this.#stage.addText(piece.text);
    });
    conversation.on("interrupted", (cut) => this.#log.cut(cut));
    conversation.on("item", (item) => this.#log.tool(item));
    conversation.on("latency", (latency) => {
      // The figures may come before the reply's first words.
      if (this.#log.reply({ id: latency.id, text: "", continues: false })) this.#stage.clearText();
      this.#log.latency(latency);
      this.#stage.firstAudio.add(1000 * latency.total);
    });
    conversation.on("notice", ({ code }) => {
      this.#ended ||= code === "hung_up";
      if (code === "deleted") this.#deleted();
      else if (code in NOTICES) showProblem(t(NOTICES[code]));
    });
    conversation.on("error", ({ code }) => {
      if (code === "microphone_unavailable") this.#microphone = false;
      if (code === "unauthorized" && find("#enter-key").hidden) renewAccess().catch(showError);
      this.#render();
    });
    conversation.on("microphone", ({ level }) => {
      if (conversation.state === "listening") this.#stage.face.glow(GLOW_GAIN * level);
    });
    return conversation;
  }

  #render() {
    const state = this.#conversation?.state ?? "";
    const isLive = state in STATES;
    const isBegun = isLive || Boolean(this.#id);
    // The button never turns into its opposite, so a double click does no harm.
    const call = find("#call", HTMLButtonElement);
    call.disabled = isLive && this.#microphone;
    if (isLive) call.textContent = t(this.#microphone ? "Microphone on" : "Use microphone");
    else call.textContent = t(isBegun ? "Resume" : "Start talking");
    for (const id of ["#hang-up", "#interrupt"]) find(id, HTMLButtonElement).disabled = !isLive;
    find("#new", HTMLButtonElement).disabled = !isBegun;
    this.#persona.disabled = isBegun;
    this.#persona.title = isBegun ? t("Press New to choose another persona.") : "";
    if (!this.#shown) return;
    if (state === "listening" && !this.#microphone) this.#stage.setState("Waiting for a message");
    else if (isLive) this.#stage.setState(STATES[state]);
    else this.#stage.setState(!isBegun ? "Ready" : this.#ended ? "Ended" : "Paused");
  }
}
