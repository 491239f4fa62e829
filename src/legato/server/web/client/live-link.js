/** A conversation's socket, from one `start` to its stop: it notices a lost link, and connects again. */

import { CAPTURE_RATE } from "./capture.js";
import { failure } from "./events.js";
import { KEPT_SECONDS } from "./outbox.js";

/**
 * @import { Outbox, Outgoing } from "./outbox.js"
 * @import { Message, Server, Socket } from "./server.js"
 *
 * @typedef {object} LinkOwner
 * @property {() => string} path of the conversation
 * @property {() => Promise<{format: string, sample_rate: number}>} stream
 * @property {(message: Message) => void} message
 * @property {(bytes: Uint8Array<ArrayBuffer>) => void} audio
 * @property {() => void} down the link is lost, and will be made again
 * @property {(resumed: boolean, stored: any) => void} up called before the outbox is sent. `stored` is the
 *   conversation as it was just before, unless this is the first connection
 * @property {(error: unknown) => void} problem
 * @property {(reason: string) => void} over there will be no more connections
 */

/** Milliseconds before each attempt to connect again; the last is repeated. */
const BACK_OFF = [100, 500, 1000, 2000, 4000];
/** The server ended the conversation, or refused something that it would refuse again. */
const FINAL_CODES = [1000, 1008, 1009];
/** Any close code but a goodbye's has the server wait for us. */
const COMING_BACK = 4000;
const GIVE_UP_AFTER = 300_000;
/** Milliseconds that a request gets, for each failure so far. One sent into a dead network must not use up the grace. */
const PATIENCE = 4000;
const BEAT = 1000;
/** Beats with nothing from the server that mean a dead link. Unlike time, they do not pass while a page is frozen. */
const SILENT_BEATS = 5;
/** The same before `connected`, when the server may be loading a voice and answers no ping. */
const SILENT_FIRST_BEATS = 30;
/** In bytes: all the audio that can be sent again, and five seconds more. */
const MOST_UNSENT = (KEPT_SECONDS + 5) * 2 * CAPTURE_RATE;

export class LiveLink {
  /** Of the latest socket. */
  format = "";

  #server;
  #outbox;
  #owner;
  /** By this name the server tells our return from another client's takeover. */
  #name = crypto.getRandomValues(new Uint32Array(4)).join("-");
  /** @type {Socket | undefined} */
  #socket;
  /** Whether the outbox may be sent on the socket. */
  #up = false;
  #closed = false;
  /** The server has given us the conversation, so from now on we only ask to have it back. */
  #held = false;
  /** @type {unknown} */
  #stored;
  /** The latest report, for as long as its reply is under way. @type {Message | undefined} */
  #played;
  #heartbeat = 0;
  #beatsLeft = 0;
  #failures = 0;
  /** When the first failure of this outage came. */
  #lostAt = 0;
  /** Milliseconds that the server's last error asked us to wait. */
  #retryAfter = 0;

  /**
   * @param {Server} server
   * @param {Outbox} outbox
   * @param {LinkOwner} owner
   */
  constructor(server, outbox, owner) {
    this.#server = server;
    this.#outbox = outbox;
    this.#owner = owner;
  }

  get isUp() {
    return this.#up;
  }

  /** @param {Outgoing} data sent now, or when the link is back */
  send(data) {
    this.#outbox.add(data);
    this.#flush();
  }

  /** @param {Message} played only the latest matters, so it is not kept in the outbox */
  report(played) {
    this.#played = played;
    this.#socket?.send(played);
  }

  /** @param {boolean} hangUp */
  close(hangUp) {
    this.#closed = true;
    if (hangUp) this.#socket?.send({ type: "hangup" });
    this.#dropSocket();
  }

  async connect() {
    const { format, sample_rate } = await this.#owner.stream();
    if (this.#closed) return;
    let query = `format=${format}&sample_rate=${sample_rate}&input_rate=${CAPTURE_RATE}&client=${this.#name}`;
    if (this.#held) query += "&resume=true";
    if (this.#played) query += `&reply=${encodeURIComponent(this.#played.id)}&played=${this.#played.seconds}`;
    const socket = await this.#server.connect(`${this.#owner.path()}/live?${query}`, {
      message: (message) => this.#receive(message),
      audio: (bytes) => {
        this.#beatsLeft = SILENT_BEATS;
        this.#owner.audio(bytes);
      },
      lost: (code, reason) => (FINAL_CODES.includes(code) ? this.#owner.over(reason) : this.reconnect()),
    });
    if (this.#closed) return socket.close();
    this.#socket = socket;
    this.format = format;
    this.#beatsLeft = SILENT_FIRST_BEATS;
    this.#heartbeat = setInterval(() => this.#beat(), BEAT);
    if (!this.#held) this.#goUp(false, 0);
  }

  async reconnect() {
    if (!this.#socket) return;
    // A full or broken server accepts each socket and then closes it. Count that as one outage.
    if (this.#failures === 0) this.#lostAt = performance.now();
    if (this.#lostTooLong) {
      const message = "The server keeps closing the connection. Call start() to try again.";
      return this.#giveUp(failure("connection_lost", message));
    }
    this.#dropSocket(COMING_BACK);
    this.#owner.down();
    while (!this.#closed && !this.#socket) {
      // Random jitter keeps a restarted server's clients from all reconnecting at once.
      const wait = Math.max(this.#retryAfter, BACK_OFF[Math.min(this.#failures++, BACK_OFF.length - 1)]);
      await new Promise((resolve) => setTimeout(resolve, wait * (1 + Math.random() / 2)));
      if (this.#closed) return;
      try {
        // Make an HTTP request first: unlike a socket, it says why it was refused.
        const within = PATIENCE * Math.min(this.#failures, BACK_OFF.length);
        this.#stored = await this.#server.request(this.#owner.path(), undefined, { within });
        await this.connect();
      } catch (error) {
        const { status } = /** @type {any} */ (error);
        if (!this.#closed && ([401, 403, 404].includes(status) || this.#lostTooLong))
          this.#giveUp(error, status === 404 ? "deleted" : "");
      }
    }
  }

  get #lostTooLong() {
    return performance.now() - this.#lostAt >= GIVE_UP_AFTER;
  }

  /** @param {unknown} error */
  #giveUp(error, reason = "") {
    this.#owner.problem(error);
    this.#owner.over(reason);
  }

  /** @param {number} [code] */
  #dropSocket(code) {
    clearInterval(this.#heartbeat);
    this.#socket?.close(code);
    this.#socket = undefined;
    this.#up = false;
  }

  #beat() {
    // A browser may need minutes to notice by itself that nothing gets through.
    if (--this.#beatsLeft < 0 || (this.#socket?.unsent ?? 0) > MOST_UNSENT) void this.reconnect();
    else this.#socket?.send({ type: "ping" });
  }

  #flush() {
    if (this.#up) for (const data of this.#outbox.take()) this.#socket?.send(data);
  }

  /**
   * @param {boolean} resumed
   * @param {number} received
   */
  #goUp(resumed, received) {
    this.#owner.up(resumed, this.#stored);
    if (resumed) this.#outbox.resume(received);
    else if (this.#outbox.restart() && this.#stored) {
      const message = "The turn was lost with the connection. Please say it again.";
      this.#owner.problem(failure("connection_lost", message));
    }
    this.#up = true;
    this.#flush();
  }

  /** @param {Message} message */
  #receive(message) {
    const { type } = message;
    this.#beatsLeft = SILENT_BEATS;
    this.#retryAfter = 1000 * (message.retry_after ?? 0);
    if (type === "pong") return this.#outbox.acknowledge(message.received);
    if (type === "connected") {
      if (this.#held) this.#goUp(message.resumed, message.received);
      this.#held = true;
    } else if (type === "state") {
      this.#failures = 0;
      if (message.state === "listening") this.#played = undefined;
    }
    this.#owner.message(message);
  }
}
