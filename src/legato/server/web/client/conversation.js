/** A spoken conversation: the client of `/v1/conversations`. */

import { ClientTools } from "./client-tools.js";
import { Emitter, failure } from "./events.js";
import { LiveLink } from "./live-link.js";
import { openMicrophone } from "./microphone.js";
import { Outbox } from "./outbox.js";
import { Player } from "./player.js";
import { Reply } from "./reply.js";
import { SeenItems, squeezed } from "./seen-items.js";
import { Server, errorOf } from "./server.js";

/**
 * @import { Item } from "./events.js"
 * @import { PlayerOptions } from "./player.js"
 * @import { Message, ServerOptions } from "./server.js"
 *
 * @typedef {object} ConversationOptions
 * @property {string} [id] of a conversation to resume
 * @property {string} [persona]
 * @property {string} [system]
 * @property {string} [greeting]
 * @property {string} [voice]
 * @property {string} [language]
 * @property {object} [metadata]
 * @property {import("./client-tools.js").Tool[]} [tools]
 *
 * @typedef {{role: string, content: string, interrupted: boolean}} StoredMessage
 * @typedef {{id: string, persona: string, demo: boolean, messages: StoredMessage[], items: Item[],
 *   metadata: object | null}} Details
 */

const MOST_TYPED = 20;
/** The reasons for closing a socket that the server sends no notice of. @type {Record<string, string>} */
const ENDINGS = { deleted: "deleted", hangup: "hung_up" };

export class Conversation {
  /** While true, silence is sent in place of the microphone. */
  muted = false;

  #events = new Emitter();
  #options;
  #server;
  #player;
  #tools;
  #id;
  #state = "closed";
  #outbox = new Outbox();
  #seen = new SeenItems([]);
  /** From `start` to the next stop. @type {LiveLink | undefined} */
  #link;
  /** While it is open, or being asked for. @type {{closer: AbortController, opened: Promise<boolean>} | undefined} */
  #microphone;
  /** The user has typed, or has probably barged in, and has had no answer yet. */
  #turnBegun = false;
  /** The request that makes the conversation, which a second `start` shares. @type {Promise<any> | undefined} */
  #making;
  #reply = new Reply();
  /** A lost link cut the reply, and the next one will be its rest. */
  #restDue = false;

  /** @param {ServerOptions & PlayerOptions & ConversationOptions} [options] */
  constructor(options = {}) {
    this.#options = options;
    this.#id = options.id;
    this.#server = new Server(options);
    this.#tools = new ClientTools(options.tools);
    this.#player = new Player(options, this.#events, {
      send: (played) => {
        if (played.id === this.#reply.id) this.#reply.played = played.seconds;
        this.#link?.report(played);
      },
      abandon: () => {
        this.interrupt();
        // No reply on this socket could be heard, so the change of format does not wait for a quiet moment.
        void this.#link?.reconnect();
      },
      finished: (id, reason) => {
        this.#events.emit("end", { id, reason });
        if (id === this.#reply.id && reason !== "cancelled") this.#reply.outcome = "played";
        this.#turnBegun ||= reason === "cancelled";
        void this.#followFormat();
      },
    });
    this.#events.on("word", (word) => {
      if (word.id === this.#reply.id) this.#reply.words = [...this.#reply.words.slice(-1), word];
    });
  }

  /** Known once `start` has settled. Pass it as an option to resume this conversation later. */
  get id() {
    return this.#id;
  }

  /** `connecting`, `listening`, `thinking`, `speaking`, `reconnecting`, `suspended` or `closed`. */
  get state() {
    return this.#state;
  }

  /** The node that all sound passes through on its way to the loudspeaker. */
  get output() {
    return this.#player.output.node;
  }

  /** Milliseconds of audio that are buffered and not yet played. */
  get reserve() {
    return this.#player.reserve;
  }

  /** @type {Emitter["on"]} */
  on(type, listener) {
    return this.#events.on(type, listener);
  }

  /**
   * Makes the conversation, or resumes it, and connects. Call it from a tap or a key press.
   * A microphone that cannot be opened is an `error` event, and typing still works.
   * @param {{microphone?: boolean}} [options]
   * @returns {Promise<Details>}
   */
  async start({ microphone = true } = {}) {
    this.#checkOpen();
    this.#stop("connecting");
    const link = (this.#link = this.#makeLink());
    this.#player.output.want(true);
    try {
      const { id, persona, demo, messages, items, metadata } = await (this.#id
        ? this.#server.request(this.#path)
        : this.#make());
      this.#id = id;
      if (link === this.#link) {
        for (const item of this.#seen.missedOf(items)) if ("content" in item) this.#confirm(item.content);
        this.#seen = new SeenItems(items);
      }
      // Open the microphone first, so that the greeting does not play during the permission prompt.
      if (microphone && link === this.#link) await this.listen();
      await link.connect();
      return { id, persona, demo, messages, items, metadata };
    } catch (error) {
      if (link === this.#link) this.#stop("closed");
      throw error;
    }
  }

  /**
   * Opens the microphone, if it is not open. A failure is an `error` event.
   * @returns {Promise<boolean>} whether it is open
   */
  async listen() {
    this.#started("listen");
    if (this.#microphone) return this.#microphone.opened;
    const closer = new AbortController();
    const fail = (/** @type {Error} */ error) => {
      this.#closeMicrophone();
      this.#report(error);
    };
    // The user may never answer the permission prompt.
    const stopped = new Promise((resolve) => closer.signal.addEventListener("abort", resolve));
    const opening = openMicrophone((frame) => this.#hear(frame), fail, closer.signal).catch(fail);
    const opened = Promise.race([opening, stopped]).then(() => !closer.signal.aborted);
    return (this.#microphone = { closer, opened }).opened;
  }

  /**
   * Takes a turn by typing. Text typed while the link is down is sent when it is back.
   * @param {string} text
   */
  say(text) {
    const link = this.#started("say");
    if (!link.isUp && this.#outbox.messages.filter(({ type }) => type === "say").length >= MOST_TYPED)
      throw new Error("Too much is waiting for the connection. Try later.");
    this.#turnBegun = true;
    link.send({ type: "say", text });
  }

  /** Ends the user's turn now. */
  submit() {
    this.#link?.send({ type: "submit" });
  }

  /** Stops the reply. The history keeps the words that were heard. */
  interrupt() {
    this.#player.cancel();
    this.#restDue = false;
    this.#link?.send({ type: "interrupt" });
  }

  /** Disconnects and releases the microphone, without hanging up. `start` resumes. */
  pause() {
    if (this.#link) this.#stop("suspended");
  }

  /** Hangs up, and releases the microphone, the socket and the audio context. */
  close() {
    this.#stop("closed", true);
    this.#player.output.close();
  }

  get #path() {
    return `v1/conversations/${encodeURIComponent(this.#id ?? "")}`;
  }

  #checkOpen() {
    if (this.#player.output.closed)
      throw failure("invalid_request", "This Conversation is closed. Make a new one with its id.");
  }

  /** @param {string} method */
  #started(method) {
    this.#checkOpen();
    if (!this.#link) throw new Error(`Call start() before ${method}().`);
    return this.#link;
  }

  #make() {
    const { persona, system, greeting, voice, language, metadata } = this.#options;
    const body = { persona, system, greeting, voice, language, metadata, tools: this.#tools.schemas };
    return (this.#making ??= this.#server
      .request("v1/conversations", body)
      .finally(() => (this.#making = undefined)));
  }

  #makeLink() {
    return new LiveLink(this.#server, this.#outbox, {
      path: () => this.#path,
      stream: () => this.#player.negotiate(this.#options.format),
      message: (message) => this.#receive(message),
      audio: (bytes) => this.#player.audio(bytes),
      down: () => {
        this.#restDue ||= !this.#player.idle;
        this.#cutReply();
        this.#setState("reconnecting");
      },
      up: (resumed, stored) => {
        if (!resumed) [this.#reply, this.#restDue] = [new Reply(), false];
        for (const item of this.#seen.missedOf(stored?.items ?? [])) {
          if (item.type === "message") this.#takeTurn(item.content, false);
          else this.#takeItem(item);
        }
      },
      problem: (error) => this.#report(error),
      over: (reason) => {
        if (Object.hasOwn(ENDINGS, reason)) this.#events.emit("notice", { code: ENDINGS[reason] });
        this.#stop("closed");
      },
    });
  }

  /** @param {string} state */
  #setState(state) {
    if (state !== this.#state) this.#events.emit("state", { state });
    this.#state = state;
  }

  /** @param {string} state */
  #stop(state, hangUp = false) {
    this.#cutReply();
    this.#closeMicrophone();
    this.#player.output.want(false);
    // The server takes a late result, but a turn typed long ago would only surprise.
    const kept = state === "connecting" && !this.#link?.isUp ? ["tool_result", "say"] : ["tool_result"];
    this.#outbox.discard((data) => !("type" in data && kept.includes(data.type)));
    this.#link?.close(hangUp);
    this.#link = undefined;
    this.#setState(state);
  }

  /** Stops the sound when no `clear` can come to say how much was heard. */
  #cutReply() {
    this.#player.cancel();
    const { id, outcome, heard } = this.#reply;
    if (!id || outcome) return;
    this.#reply.outcome = "cut";
    this.#events.emit("interrupted", { id, heard });
  }

  /** @param {any} error */
  #report({ code = "connection_failed", message }) {
    this.#events.emit("error", { code, message });
  }

  #closeMicrophone() {
    this.#microphone?.closer.abort();
    this.#microphone = undefined;
  }

  /** @param {Int16Array<ArrayBuffer>} frame */
  #hear(frame) {
    if (this.muted) frame.fill(0);
    this.#events.emit("microphone", { level: Math.hypot(...frame) / Math.sqrt(frame.length) / 32768 });
    this.#link?.send(frame.buffer);
  }

  /** @param {Message} message */
  #receive(message) {
    const { type, id, text } = message;
    if (type === "state") this.#enter(message.state);
    else if (type === "transcript" && message.final) this.#takeTurn(text, message.continues ?? false);
    else if (type === "transcript") this.#events.emit("transcript", { text, final: false, continues: false });
    else if (type === "error") this.#events.emit("error", errorOf(message));
    else if (type === "item") this.#takeItem(message.item);
    else if (type === "tool_call") this.#runTool(message);
    else if (type === "connected") for (const call of message.calls) this.#runTool(call);
    else if (type === "started") {
      this.#turnBegun = false;
      if (id !== this.#reply.id) this.#reply = new Reply(id, this.#restDue);
      this.#restDue = false;
      this.#player.begin(message, this.#reply.source);
    } else if (type === "reply") {
      if (id !== this.#reply.id) this.#reply = new Reply(id);
      this.#reply.source.append(text);
      this.#events.emit("reply", { id, text, continues: this.#reply.continues });
    } else if (type === "latency") {
      this.#events.emit("latency", {
        id,
        endOfTurn: message.end_of_turn,
        recognition: message.recognition,
        firstToken: message.first_token,
        firstAudio: message.first_audio,
        total: message.total,
      });
    } else if (type === "notice") {
      this.#events.emit("notice", { code: message.code });
      if (message.code === "taken_over") this.#stop("closed");
    } else {
      this.#player.receive(message);
      if (type !== "clear" || id !== this.#reply.id) return;
      const { source, outcome } = this.#reply;
      const heard = source.indexOf(message.heard);
      // A reply that was played to its end while the link was dead is cleared too, with no word left.
      if (outcome === "played" && !/[\p{L}\p{N}]/u.test(source.text.slice(heard))) return;
      this.#reply.outcome = "cut";
      this.#events.emit("interrupted", { id, heard });
    }
  }

  /**
   * The server has stored a turn of the user's.
   * @param {string} text
   * @param {boolean} continues
   */
  #takeTurn(text, continues) {
    this.#confirm(text);
    this.#seen.addTurn(text, continues);
    this.#restDue = false;
    this.#events.emit("transcript", { text, final: true, continues });
  }

  /** @param {string} text of a stored turn, which must not be sent again if it was typed */
  #confirm(text) {
    this.#outbox.confirm((sent) => sent.type === "say" && squeezed(String(sent.text)) === squeezed(text));
  }

  /** @param {Item} item */
  #takeItem(item) {
    if (item.type === "tool_result")
      this.#outbox.discard((data) => "call_id" in data && data.call_id === item.call_id);
    if (this.#seen.addTool(item)) this.#events.emit("item", item);
  }

  /** @param {Record<string, any>} call */
  #runTool(call) {
    void this.#tools.run(call, (result) => (this.#link ? this.#link.send(result) : this.#outbox.add(result)));
  }

  /** @param {string} state */
  #enter(state) {
    if (state === "suspended") return this.#stop(state);
    this.#restDue &&= state !== "listening";
    this.#setState(state);
    void this.#followFormat();
  }

  /** A socket's format is fixed, so a slow link or a broken codec takes a new socket, between turns. */
  async #followFormat() {
    const { format } = await this.#player.negotiate(this.#options.format);
    const quiet = this.#state === "listening" && this.#player.idle && !this.#turnBegun;
    if (quiet && format !== this.#link?.format) await this.#link?.reconnect();
  }
}
