/** A spoken conversation: the client of `/v1/conversations`. */

import { CAPTURE_RATE, FRAME } from "./capture.js";
import { Emitter } from "./events.js";
import { openMicrophone } from "./microphone.js";
import { Player } from "./player.js";
import { Server, errorOf } from "./server.js";
import { SourceText } from "./timeline.js";

/**
 * @import { PlayerOptions } from "./player.js"
 * @import { Message, ServerOptions, Socket } from "./server.js"
 *
 * @typedef {object} ConversationOptions
 * @property {string} [id] of a conversation to go on with
 * @property {string} [persona]
 * @property {string} [system]
 * @property {string} [greeting]
 * @property {string} [voice]
 * @property {string} [language]
 *
 * @typedef {{role: string, content: string, interrupted: boolean}} StoredMessage
 * @typedef {{id: string, persona: string, demo: boolean, messages: StoredMessage[]}} Details
 */

/** Milliseconds before each attempt to connect again; the last is repeated. */
const BACK_OFF = [100, 500, 1000, 2000, 4000];
/** The server ended the conversation, or refused something that it would refuse again. */
const FINAL_CODES = [1000, 1008, 1009];
const GIVE_UP_AFTER = 300_000;
/** One second of the microphone is kept through a break in the link. */
const KEPT_FRAMES = Math.floor(CAPTURE_RATE / FRAME);
/** Five seconds. Behind more than this, speech would be answered far too late. */
const MOST_UNSENT = 5 * 2 * CAPTURE_RATE;
const MOST_TYPED = 20;

export class Conversation {
  /** While true, silence is sent in place of the microphone. */
  muted = false;

  #events = new Emitter();
  #options;
  #server;
  #player;
  #id;
  #state = "closed";
  /** @type {Socket | undefined} */
  #socket;
  #format = "";
  /** The last reply was cut short, so the user is probably speaking. */
  #cutIn = false;
  /** Goes up at each stop, so that a step that was waiting can tell that it is no longer wanted. */
  #run = 0;
  #failures = 0;
  /** Milliseconds that the server's last error asked us to wait. */
  #retryAfter = 0;
  #closeMicrophone = () => {};
  /** @type {ArrayBuffer[]} */
  #keptFrames = [];
  /** @type {Message[]} */
  #keptText = [];
  /** The latest reply's text, which starts to arrive before its sound does. */
  #reply = { id: "", source: new SourceText() };

  /** @param {ServerOptions & PlayerOptions & ConversationOptions} [options] */
  constructor(options = {}) {
    this.#options = options;
    this.#id = options.id;
    this.#server = new Server(options);
    this.#player = new Player(options, this.#events, {
      send: (message) => this.#socket?.send(message),
      abandon: () => this.interrupt(),
      finished: (id, reason) => {
        this.#events.emit("end", { id, reason });
        this.#cutIn = reason === "cancelled";
        void this.#followFormat();
      },
    });
  }

  /** Known once `start` has settled. Pass it as an option to go on with this conversation later. */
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

  /** Milliseconds of audio in hand. */
  get reserve() {
    return this.#player.reserve;
  }

  /** @type {Emitter["on"]} */
  on(type, listener) {
    return this.#events.on(type, listener);
  }

  /**
   * Makes the conversation, or goes on with it, and connects. Call it from a tap or a key press.
   * A microphone that cannot be opened is an `error` event, and typing still works.
   * @param {{microphone?: boolean}} [options]
   * @returns {Promise<Details>}
   */
  async start({ microphone = true } = {}) {
    if (this.#player.output.closed)
      throw new Error("This Conversation is closed. Make a new one with its id.");
    this.#stop("connecting");
    const run = this.#run;
    this.#player.output.want(true);
    try {
      const { persona, system, greeting, voice, language } = this.#options;
      const details = await (this.#id
        ? this.#server.request(this.#path)
        : this.#server.request("v1/conversations", { persona, system, greeting, voice, language }));
      if (run === this.#run) this.#id = details.id;
      // The microphone comes first, so that the greeting is not spoken behind the browser's question.
      if (microphone && run === this.#run) await this.#listen(run);
      await this.#connect(run);
      return { messages: [], ...details };
    } catch (error) {
      if (run === this.#run) this.#stop("closed");
      throw error;
    }
  }

  /**
   * Takes a turn by typing. Text typed while the link is down is sent when it is back.
   * @param {string} text
   */
  say(text) {
    if (this.#socket) return this.#socket.send({ type: "say", text });
    if (this.#state === "closed" || this.#state === "suspended")
      throw new Error("Call start() before say().");
    if (this.#keptText.length >= MOST_TYPED)
      throw new Error("Too much is waiting for the connection. Try later.");
    this.#keptText.push({ type: "say", text });
  }

  /** Ends the user's turn now. */
  submit() {
    this.#socket?.send({ type: "submit" });
  }

  /** Stops the reply. The history keeps the words that were heard. */
  interrupt() {
    this.#player.cancel();
    this.#socket?.send({ type: "interrupt" });
  }

  /** Hangs up, and gives up the microphone, the socket and the audio context. */
  close() {
    this.#player.cancel();
    this.#socket?.send({ type: "hangup" });
    this.#stop("closed");
    this.#player.output.close();
  }

  get #path() {
    return `v1/conversations/${encodeURIComponent(this.#id ?? "")}`;
  }

  /** @param {string} state */
  #setState(state) {
    if (state !== this.#state) this.#events.emit("state", { state });
    this.#state = state;
  }

  /** @param {string} state */
  #stop(state) {
    this.#run++;
    this.#player.cancel();
    this.#player.output.want(false);
    this.#closeMicrophone();
    this.#closeMicrophone = () => {};
    this.#socket?.close();
    this.#socket = undefined;
    this.#keptFrames = [];
    this.#failures = 0;
    this.#setState(state);
  }

  /** @param {any} error */
  #report({ code = "connection_failed", message }) {
    this.#events.emit("error", { code, message });
  }

  /** @param {number} run */
  async #listen(run) {
    try {
      const close = await openMicrophone(
        (frame) => run === this.#run && this.#hear(frame),
        (error) => this.#report(error),
      );
      if (run === this.#run) this.#closeMicrophone = close;
      else close();
    } catch (error) {
      this.#report(error);
    }
  }

  /** @param {Int16Array<ArrayBuffer>} frame */
  #hear(frame) {
    if (this.muted) frame.fill(0);
    this.#events.emit("microphone", { level: Math.hypot(...frame) / Math.sqrt(frame.length) / 32768 });
    if (!this.#socket) this.#keptFrames = [...this.#keptFrames, frame.buffer].slice(-KEPT_FRAMES);
    else if (this.#socket.unsent < MOST_UNSENT) this.#socket.send(frame.buffer);
    // A link that takes nothing is dead, though the browser may need minutes to say so.
    else void this.#reconnect();
  }

  /** @param {number} run */
  async #connect(run) {
    const { format, sample_rate } = await this.#player.negotiate(this.#options.format);
    if (run !== this.#run) return;
    const query = `format=${format}&sample_rate=${sample_rate}&input_rate=${CAPTURE_RATE}`;
    const socket = await this.#server.connect(`${this.#path}/live?${query}`, {
      message: (message) => this.#receive(message),
      audio: (bytes) => this.#player.audio(bytes),
      lost: (code) => (FINAL_CODES.includes(code) ? this.#stop("closed") : this.#reconnect()),
    });
    if (run !== this.#run) return socket.close();
    this.#socket = socket;
    this.#format = format;
    for (const kept of [...this.#keptText.splice(0), ...this.#keptFrames.splice(0)]) socket.send(kept);
  }

  async #reconnect() {
    const run = this.#run;
    const since = performance.now();
    this.#socket?.close();
    this.#socket = undefined;
    // The server's history ends at the last `played` that it got, so nothing after that should be heard.
    this.#player.cancel();
    this.#setState("reconnecting");
    while (run === this.#run && !this.#socket) {
      // The spread keeps all of a restarted server's clients from coming back at once.
      const wait = Math.max(this.#retryAfter, BACK_OFF[Math.min(this.#failures++, BACK_OFF.length - 1)]);
      await new Promise((resolve) => setTimeout(resolve, wait * (1 + Math.random() / 2)));
      try {
        // Unlike a socket, a request says why it was refused.
        if (run === this.#run) await this.#server.request(this.#path);
        await this.#connect(run);
      } catch (error) {
        const refused = [401, 403, 404].includes(/** @type {any} */ (error).status);
        if (run !== this.#run || (!refused && performance.now() - since < GIVE_UP_AFTER)) continue;
        this.#report(error);
        this.#stop("closed");
      }
    }
  }

  /** @param {Message} message */
  #receive(message) {
    const { type, id, text } = message;
    this.#retryAfter = 1000 * (message.retry_after ?? 0);
    if (type === "state") this.#enter(message.state);
    else if (type === "transcript") this.#events.emit("transcript", { text, final: message.final });
    else if (type === "error") this.#events.emit("error", errorOf(message));
    else if (type === "started") this.#player.begin(message, this.#sourceOf(id));
    else if (type === "reply") {
      this.#sourceOf(id).append(text);
      this.#events.emit("reply", { id, text });
    } else if (type === "latency") {
      const {
        end_of_turn: endOfTurn,
        recognition,
        first_token: firstToken,
        first_audio: firstAudio,
      } = message;
      this.#events.emit("latency", {
        id,
        endOfTurn,
        recognition,
        firstToken,
        firstAudio,
        total: message.total,
      });
    } else if (type === "notice") {
      this.#events.emit("notice", { code: message.code });
      // Connecting again would take the conversation back, and the two pages would never stop.
      if (message.code === "taken_over") this.#stop("closed");
    } else {
      this.#player.receive(message);
      if (type !== "clear" || id !== this.#reply.id) return;
      this.#events.emit("interrupted", { id, heard: this.#reply.source.indexOf(message.heard) });
    }
  }

  /** @param {string} id */
  #sourceOf(id) {
    if (this.#reply.id !== id) this.#reply = { id, source: new SourceText() };
    return this.#reply.source;
  }

  /** @param {string} state */
  #enter(state) {
    if (state === "suspended") return this.#stop(state);
    this.#failures = 0;
    this.#setState(state);
    void this.#followFormat();
  }

  /** A socket's format is fixed, so a slow link or a broken codec takes a new socket, between turns. */
  async #followFormat() {
    const { format } = await this.#player.negotiate(this.#options.format);
    const quiet = this.#state === "listening" && this.#player.idle && !this.#cutIn;
    if (quiet && format !== this.#format) await this.#reconnect();
  }
}
