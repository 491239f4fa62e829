/** A spoken conversation: the client of `/v1/conversations`. */

import { CAPTURE_RATE, FRAME } from "./capture.js";
import { Emitter, failure } from "./events.js";
import { openMicrophone } from "./microphone.js";
import { Player } from "./player.js";
import { Server, errorOf } from "./server.js";
import { SourceText } from "./timeline.js";

/**
 * @import { PlayerOptions } from "./player.js"
 * @import { Message, ServerOptions, Socket } from "./server.js"
 *
 * @typedef {object} ConversationOptions
 * @property {string} [id] of a conversation to resume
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
/** Five seconds of audio, in bytes. With more than this unsent, speech would be answered far too late. */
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
  /** The user has typed, or has probably barged in, and has had no answer yet. */
  #turnBegun = false;
  /** Aborted at each stop, so that a step that was waiting can tell that it is no longer wanted. */
  #run = new AbortController();
  /** The request that makes the conversation, which a second `start` shares. @type {Promise<any> | undefined} */
  #making;
  #failures = 0;
  /** When the first failure of this outage came. */
  #lostAt = 0;
  /** Milliseconds that the server's last error asked us to wait. */
  #retryAfter = 0;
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
      abandon: () => {
        this.interrupt();
        // No reply on this socket could be heard, so the change of format does not wait for a quiet moment.
        void this.#reconnect();
      },
      finished: (id, reason) => {
        this.#events.emit("end", { id, reason });
        this.#turnBegun ||= reason === "cancelled";
        void this.#followFormat();
      },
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
    const run = this.#run.signal;
    this.#player.output.want(true);
    try {
      const { id, persona, demo, messages } = await (this.#id
        ? this.#server.request(this.#path)
        : this.#make());
      this.#id = id;
      // Open the microphone first, so that the greeting does not play during the permission prompt.
      if (microphone && !run.aborted) await this.#listen(run);
      await this.#connect(run);
      return { id, persona, demo, messages };
    } catch (error) {
      if (!run.aborted) this.#stop("closed");
      throw error;
    }
  }

  /**
   * Takes a turn by typing. Text typed while the link is down is sent when it is back.
   * @param {string} text
   */
  say(text) {
    this.#checkOpen();
    this.#turnBegun = true;
    if (this.#socket) return this.#socket.send({ type: "say", text });
    if (this.#state === "closed" || this.#state === "suspended")
      throw new Error("Call start() before say().");
    if (this.#keptText.length >= MOST_TYPED)
      throw new Error("Too much is waiting for the connection. Try later.");
    this.#keptText.push({ type: "say", text });
  }

  /** Ends the user's turn now. It is not kept for later, since the server lost the turn with the link. */
  submit() {
    if (this.#state === "reconnecting")
      this.#report(failure("connection_lost", "The turn was lost with the connection. Please say it again."));
    else this.#socket?.send({ type: "submit" });
  }

  /** Stops the reply. The history keeps the words that were heard. */
  interrupt() {
    this.#player.cancel();
    this.#socket?.send({ type: "interrupt" });
  }

  /** Hangs up, and releases the microphone, the socket and the audio context. */
  close() {
    this.#player.cancel();
    this.#socket?.send({ type: "hangup" });
    this.#stop("closed");
    this.#player.output.close();
  }

  get #path() {
    return `v1/conversations/${encodeURIComponent(this.#id ?? "")}`;
  }

  #checkOpen() {
    if (this.#player.output.closed)
      throw failure("invalid_request", "This Conversation is closed. Make a new one with its id.");
  }

  #make() {
    const { persona, system, greeting, voice, language } = this.#options;
    return (this.#making ??= this.#server
      .request("v1/conversations", { persona, system, greeting, voice, language })
      .finally(() => (this.#making = undefined)));
  }

  /** @param {string} state */
  #setState(state) {
    if (state !== this.#state) this.#events.emit("state", { state });
    this.#state = state;
  }

  /** @param {string} state */
  #stop(state) {
    this.#run.abort();
    this.#run = new AbortController();
    this.#player.cancel();
    this.#player.output.want(false);
    this.#socket?.close();
    this.#socket = undefined;
    this.#keptFrames = [];
    if (state !== "connecting") this.#keptText = [];
    this.#failures = 0;
    this.#setState(state);
  }

  /** @param {any} error */
  #report({ code = "connection_failed", message }) {
    this.#events.emit("error", { code, message });
  }

  /** @param {AbortSignal} run */
  #listen(run) {
    const report = (/** @type {Error} */ error) => this.#report(error);
    // The user may never answer the permission prompt.
    const stopped = new Promise((resolve) => run.addEventListener("abort", resolve));
    return Promise.race([openMicrophone((frame) => this.#hear(frame), report, run).catch(report), stopped]);
  }

  /** @param {Int16Array<ArrayBuffer>} frame */
  #hear(frame) {
    if (this.muted) frame.fill(0);
    this.#events.emit("microphone", { level: Math.hypot(...frame) / Math.sqrt(frame.length) / 32768 });
    if (!this.#socket) this.#keptFrames = [...this.#keptFrames, frame.buffer].slice(-KEPT_FRAMES);
    else if (this.#socket.unsent < MOST_UNSENT) this.#socket.send(frame.buffer);
    // If nothing is being sent, the link is dead, though the browser may need minutes to notice.
    else void this.#reconnect();
  }

  /** @param {AbortSignal} run */
  async #connect(run) {
    const { format, sample_rate } = await this.#player.negotiate(this.#options.format);
    if (run.aborted) return;
    const query = `format=${format}&sample_rate=${sample_rate}&input_rate=${CAPTURE_RATE}`;
    const socket = await this.#server.connect(`${this.#path}/live?${query}`, {
      message: (message) => this.#receive(message),
      audio: (bytes) => this.#player.audio(bytes),
      lost: (code) => (FINAL_CODES.includes(code) ? this.#stop("closed") : this.#reconnect()),
    });
    if (run.aborted) return socket.close();
    this.#socket = socket;
    this.#format = format;
    for (const kept of [...this.#keptText.splice(0), ...this.#keptFrames.splice(0)]) socket.send(kept);
  }

  async #reconnect() {
    const run = this.#run.signal;
    // A full or broken server accepts each socket and then closes it. Count that as one outage.
    if (this.#failures === 0) this.#lostAt = performance.now();
    if (this.#lostTooLong) {
      const message = "The server keeps closing the connection. Call start() to try again.";
      return this.#giveUp(failure("connection_lost", message));
    }
    this.#socket?.close();
    this.#socket = undefined;
    // The server's history ends at the last `played` that it got, so nothing after that should be heard.
    this.#player.cancel();
    this.#setState("reconnecting");
    while (!run.aborted && !this.#socket) {
      // Random jitter keeps a restarted server's clients from all reconnecting at once.
      const wait = Math.max(this.#retryAfter, BACK_OFF[Math.min(this.#failures++, BACK_OFF.length - 1)]);
      await new Promise((resolve) => setTimeout(resolve, wait * (1 + Math.random() / 2)));
      try {
        // Make an HTTP request first: unlike a socket, it says why it was refused.
        if (!run.aborted) await this.#server.request(this.#path);
        await this.#connect(run);
      } catch (error) {
        const refused = [401, 403, 404].includes(/** @type {any} */ (error).status);
        if (!run.aborted && (refused || this.#lostTooLong)) this.#giveUp(error);
      }
    }
  }

  get #lostTooLong() {
    return performance.now() - this.#lostAt >= GIVE_UP_AFTER;
  }

  /** @param {unknown} error */
  #giveUp(error) {
    this.#report(error);
    this.#stop("closed");
  }

  /** @param {Message} message */
  #receive(message) {
    const { type, id, text } = message;
    this.#retryAfter = 1000 * (message.retry_after ?? 0);
    if (type === "state") this.#enter(message.state);
    else if (type === "transcript") this.#events.emit("transcript", { text, final: message.final });
    else if (type === "error") this.#events.emit("error", errorOf(message));
    else if (type === "started") {
      this.#turnBegun = false;
      this.#player.begin(message, this.#sourceOf(id));
    } else if (type === "reply") {
      this.#sourceOf(id).append(text);
      this.#events.emit("reply", { id, text });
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
    const quiet = this.#state === "listening" && this.#player.idle && !this.#turnBegun;
    if (quiet && format !== this.#format) await this.#reconnect();
  }
}
