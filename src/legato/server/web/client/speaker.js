/** Text in, sound out: the client of `/v1/speak`. */

import { Emitter } from "./events.js";
import { Player, checkFormat } from "./player.js";
import { Server, errorOf } from "./server.js";
import { SourceText } from "./timeline.js";

/**
 * @import { Reason } from "./events.js"
 * @import { Format, PlayerOptions } from "./player.js"
 * @import { Message, ServerOptions, Socket } from "./server.js"
 *
 * @typedef {object} SpeechOptions
 * @property {string} [voice]
 * @property {string} [language]
 * @property {number} [speed]
 * @property {string} [instructions]
 * @property {boolean} [markup]
 * @property {boolean} [ssml]
 * @property {("actions" | "code")[]} [skip]
 * @property {Record<string, string>} [pronunciations]
 * @property {number} [seed]
 * @property {Format} [format]
 */

/** String indices in one message, well under the server's limit on its size. */
const LONGEST_PIECE = 8192;
/** Milliseconds. A socket that died while the device slept or changed networks can look open for minutes. */
const ANSWER_WITHIN = 5000;

/** @type {(value: any) => string} */
const kindOf = (value) => value?.constructor?.name ?? String(value);

/** @param {unknown} text */
function checkText(text) {
  if (typeof text !== "string") throw new TypeError(`Text must be a string, not ${kindOf(text)}.`);
}

/** One utterance: its text, and the messages that carry it. */
class Utterance {
  source = new SourceText();
  /** Kept until the server has answered, so that they can be sent again on a new socket. @type {Message[]} */
  messages = [];
  /** @type {"queued" | "sent" | "started" | "done" | "over"} */
  stage = "queued";
  sentAt = 0;
  retried = false;
  /** @type {(reason: Reason) => void} */
  settle = () => {};
  /** @type {Promise<Reason>} */
  result = new Promise((resolve) => (this.settle = resolve));
  #halfCharacter = "";

  /**
   * @param {string} id
   * @param {SpeechOptions} options
   */
  constructor(id, options) {
    if (options.format) checkFormat(options.format);
    this.id = id;
    this.options = options;
  }

  /**
   * Cuts text into pieces for the wire, never between the halves of a surrogate pair.
   * @param {string} text
   */
  *pieces(text) {
    for (let at = 0; at < text.length; at += LONGEST_PIECE) {
      const piece = this.#halfCharacter + text.slice(at, at + LONGEST_PIECE);
      this.#halfCharacter = /[\ud800-\udbff]$/.test(piece) ? piece.slice(-1) : "";
      const whole = piece
        .slice(0, piece.length - this.#halfCharacter.length)
        .replace(/\p{Surrogate}/gu, "\ufffd");
      this.source.append(whole);
      if (whole) yield whole;
    }
  }
}

export class Speaker {
  #events = new Emitter();
  #options;
  #server;
  #player;
  /** @type {Socket | undefined} */
  #socket;
  /** @type {Promise<void> | undefined} */
  #connecting;
  /** The first is being spoken. @type {Utterance[]} */
  #queue = [];
  /** The one that `push` adds to. @type {Utterance | undefined} */
  #open;
  /** The open utterance was cancelled, and `end` has yet to report that. */
  #openCancelled = false;
  #count = 0;

  /** @param {ServerOptions & PlayerOptions & SpeechOptions} [options] */
  constructor(options = {}) {
    this.#options = options;
    this.#server = new Server(options);
    this.#player = new Player(options, this.#events, {
      send: (message) => this.#socket?.send(message),
      abandon: (id) => this.#socket?.send({ type: "cancel", id }),
      finished: (id, reason) => this.#queue[0]?.id === id && this.#finish(this.#queue[0], reason),
    });
    // Connecting now saves the first utterance a round trip. If it fails, that utterance tries again.
    this.#connect().catch(() => {});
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
   * Adds text to the open utterance, or opens one after those already under way.
   * An empty string opens none, since that would hold up any `say`. Inside a tap it unlocks the sound.
   * @param {string} text
   */
  push(text) {
    checkText(text);
    this.#openCancelled = false;
    if (text) this.#write((this.#open ??= this.#enqueue({})), text);
    else this.#player.output.unlock();
  }

  /** Speaks the text that is held back, without ending the utterance. */
  flush() {
    if (this.#open) this.#send(this.#open, { type: "flush" });
  }

  /**
   * Ends the open utterance. Settles when it has been heard, cancelled or has failed; never rejects.
   * @returns {Promise<Reason>}
   */
  async end() {
    const utterance = this.#open;
    const cancelled = this.#openCancelled;
    this.#open = undefined;
    this.#openCancelled = false;
    if (!utterance) return cancelled ? "cancelled" : "complete";
    this.#send(utterance, { type: "end" });
    return utterance.result;
  }

  /**
   * Speaks a string, or the pieces of an iterable as they come. Cancelling closes the iterable at its
   * next piece. If it throws, the text so far is still spoken and its error is thrown again.
   * @param {string | Iterable<string> | AsyncIterable<string>} text
   * @param {SpeechOptions} [options] for this utterance only
   * @returns {Promise<Reason>}
   */
  async say(text, options = {}) {
    if (!(Symbol.iterator in Object(text) || Symbol.asyncIterator in Object(text)))
      throw new TypeError(`Text must be a string or an iterable of strings, not ${kindOf(text)}.`);
    const utterance = this.#enqueue(options);
    const write = async () => {
      try {
        if (typeof text === "string") return this.#write(utterance, text);
        for await (const piece of text) {
          if (utterance.stage === "over") break;
          checkText(piece);
          this.#write(utterance, piece);
        }
      } finally {
        this.#send(utterance, { type: "end" });
      }
    };
    await Promise.race([write(), utterance.result]);
    return utterance.result;
  }

  /** Stops the sound now, and drops everything that was waiting to be spoken. */
  cancel() {
    const dropped = this.#queue.splice(0);
    if (this.#open) this.#openCancelled = true;
    this.#open = undefined;
    this.#player.cancel();
    for (const utterance of dropped) {
      this.#send(utterance, { type: "cancel" });
      this.#finish(utterance, "cancelled");
    }
  }

  /** Cancels, and releases the socket and the audio context. */
  close() {
    this.cancel();
    this.#socket?.close();
    this.#player.output.close();
  }

  /** @param {SpeechOptions} options */
  #enqueue(options) {
    if (this.#player.output.closed) throw new Error("This Speaker is closed. Make a new one.");
    const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value != null));
    const utterance = new Utterance(String(++this.#count), { ...this.#options, ...given });
    this.#player.output.want(true);
    if (this.#queue.push(utterance) === 1) void this.#start(utterance);
    return utterance;
  }

  /**
   * @param {Utterance} utterance
   * @param {string} text
   */
  #write(utterance, text) {
    for (const piece of utterance.pieces(text)) this.#send(utterance, { type: "text", text: piece });
  }

  /**
   * @param {Utterance} utterance
   * @param {Message} message
   */
  #send({ id, stage, messages }, message) {
    if (stage === "queued" || stage === "sent") messages.push({ ...message, id });
    if (stage !== "queued" && stage !== "over") this.#socket?.send({ ...message, id });
  }

  /** @param {Utterance} utterance */
  async #start(utterance) {
    const { id, options } = utterance;
    const { voice, language, speed, instructions, markup, ssml, skip, pronunciations, seed } = options;
    try {
      await this.#player.output.allowed();
      const stream = await this.#player.negotiate(options.format);
      if (utterance.stage === "queued") await this.#connect();
      if (utterance.stage !== "queued") return;
      utterance.stage = "sent";
      utterance.sentAt = performance.now();
      this.#socket?.send({
        type: "start",
        id,
        voice,
        language,
        speed,
        instructions,
        markup,
        ssml,
        skip,
        pronunciations,
        seed,
        ...stream,
      });
      for (const message of utterance.messages) this.#socket?.send(message);
      setTimeout(() => this.#replaceSilentSocket(utterance), ANSWER_WITHIN);
    } catch (error) {
      if (utterance.stage === "over") return;
      const { code, message } = /** @type {any} */ (error);
      this.#events.emit("error", {
        id,
        code: typeof code === "string" ? code : "connection_failed",
        message,
      });
      this.#finish(utterance, "failed");
    }
  }

  #connect() {
    const listener = {
      message: (/** @type {Message} */ message) => this.#receive(message),
      audio: (/** @type {Uint8Array<ArrayBuffer>} */ bytes) => this.#player.audio(bytes),
      lost: () => this.#lost(),
    };
    return (this.#connecting ??= this.#server.connect("v1/speak", listener).then(
      (socket) => (this.#player.output.closed ? socket.close() : void (this.#socket = socket)),
      (error) => {
        this.#connecting = undefined;
        throw error;
      },
    ));
  }

  /** @param {Message} message */
  #receive(message) {
    const utterance = this.#queue[0];
    // Anything else is about a cancelled utterance, or an idle socket that the server is closing.
    const isOurs = message.id === undefined ? message.code === "too_large" : message.id === utterance?.id;
    if (!utterance || !isOurs) return;
    if (message.type === "error") this.#events.emit("error", errorOf(message));
    else if (message.type === "started") {
      utterance.stage = "started";
      utterance.messages = [];
      this.#player.policy.roundTrip((performance.now() - utterance.sentAt) / 1000);
      this.#player.begin(message, utterance.source);
    } else if (message.type === "done" && utterance.stage === "sent") this.#finish(utterance, message.reason);
    else {
      if (message.type === "done") utterance.stage = "done";
      // The socket is alive, and a new one would wait for the same voice.
      if (message.type === "loading") utterance.retried = true;
      this.#player.receive(message);
    }
  }

  /**
   * Done only once: if a new socket is silent too, the server is probably loading a voice.
   * @param {Utterance} utterance
   */
  #replaceSilentSocket(utterance) {
    if (utterance.stage !== "sent" || utterance.retried) return;
    this.#socket?.close();
    this.#lost();
  }

  #lost() {
    this.#socket = this.#connecting = undefined;
    const utterance = this.#queue[0];
    if (utterance?.stage !== "sent" && utterance?.stage !== "started") return;
    if (utterance.stage === "sent" && !utterance.retried) {
      // Nothing has been heard, and the socket may only have been closed for being idle.
      utterance.retried = true;
      utterance.stage = "queued";
      return void this.#start(utterance);
    }
    const message = "The connection to the server was lost. The next utterance connects again.";
    this.#events.emit("error", { id: utterance.id, code: "connection_lost", message });
    if (utterance.stage === "sent") return this.#finish(utterance, "failed");
    utterance.stage = "done";
    this.#player.cutOff();
  }

  /**
   * @param {Utterance} utterance
   * @param {Reason} reason
   */
  #finish(utterance, reason) {
    utterance.stage = "over";
    this.#events.emit("end", { id: utterance.id, reason });
    utterance.settle(reason);
    if (this.#queue[0] === utterance) {
      this.#queue.shift();
      if (this.#queue[0]) void this.#start(this.#queue[0]);
    }
    if (this.#queue.length === 0) this.#player.output.want(false);
  }
}
