/** What a conversation sends, kept until the server has counted it, so that a lost link loses none of it. Pure. */

import { CAPTURE_RATE, FRAME } from "./capture.js";

/**
 * @import { Message } from "./server.js"
 * @typedef {Message | ArrayBuffer} Outgoing an ArrayBuffer is a frame of the microphone
 */

const FRAMES_PER_SECOND = Math.floor(CAPTURE_RATE / FRAME);
/** Of the microphone. It is as long as the server waits for a client, by default. */
export const KEPT_SECONDS = 30;

export class Outbox {
  /** `number` is its place in the server's count, or Infinity while unsent. @type {{data: Outgoing, number: number}[]} */
  #entries = [];
  #sent = 0;

  /** The messages, without the microphone's frames. */
  get messages() {
    return this.#entries.flatMap(({ data }) => (data instanceof ArrayBuffer ? [] : [data]));
  }

  /** @param {Outgoing} data */
  add(data) {
    this.#entries.push({ data, number: Infinity });
    this.#keepFrames(KEPT_SECONDS);
  }

  /** Gives what is unsent, in order, and counts it as sent. */
  take() {
    const unsent = this.#entries.filter(({ number }) => number === Infinity);
    for (const entry of unsent) entry.number = ++this.#sent;
    return unsent.map(({ data }) => data);
  }

  /** @param {number} received how many messages the server has taken */
  acknowledge(received) {
    this.#entries = this.#entries.filter(({ number }) => number > received);
  }

  /**
   * Forgets the first sent message that fits, whose effect has been seen, so that no new session gets it again.
   * @param {(message: Message) => boolean} fits
   */
  confirm(fits) {
    const at = this.#entries.findIndex(
      ({ data, number }) => number < Infinity && "type" in data && fits(data),
    );
    if (at >= 0) this.#entries.splice(at, 1);
  }

  /** @param {(data: Outgoing) => boolean} isUnwanted */
  discard(isUnwanted) {
    this.#entries = this.#entries.filter(({ data }) => !isUnwanted(data));
  }

  /**
   * The server carries on from the last connection. What it did not take is sent again.
   * @param {number} received
   */
  resume(received) {
    this.acknowledge(received);
    this.#sent = received;
    for (const entry of this.#entries) entry.number = Infinity;
  }

  /**
   * The server starts afresh, without the turn that was being spoken or the reply that was playing.
   * @returns {boolean} whether a turn that the user had submitted is lost
   */
  restart() {
    const submitted = this.messages.some(({ type }) => type === "submit");
    this.discard((data) => "type" in data && (data.type === "submit" || data.type === "interrupt"));
    this.#keepFrames(1);
    this.resume(0);
    return submitted;
  }

  /** @param {number} seconds */
  #keepFrames(seconds) {
    if (this.#entries.length <= seconds * FRAMES_PER_SECOND) return;
    let excess = this.#entries.length - this.messages.length - seconds * FRAMES_PER_SECOND;
    this.discard((data) => data instanceof ArrayBuffer && excess-- > 0);
  }
}
