/** How much audio to collect before playing, and when PCM is too much for the link. Pure; times in seconds. */

/** Milliseconds. `balanced` is less than the default voice's first chunk, so that chunk can play at once. */
const PRESETS = { lowest: 20, balanced: 60, steady: 300 };
/** The server sends at most 2 s ahead, so a larger reserve would never fill. */
const MOST = 1.5;
const MARGIN = 1.5;
const HALF_LIFE = 30;
const MOST_FROM_ROUND_TRIP = 0.15;

const LOW = 0.1;
const RECOVERED = 0.15;
const FALLS = 3;
const FALLS_WITHIN = 20;
const LOW_FOR = 1;

/** @typedef {keyof typeof PRESETS | number} ReserveSetting */

/** An adaptive jitter buffer target: it grows to cover recent lateness, and then shrinks again. */
export class ReservePolicy {
  #least;
  #jitter = 0;
  #measuredAt = 0;
  #roundTrip = 0;
  /** When the next audio is due, if playing had begun with the first. @type {number | null} */
  #due = null;
  #afterPause = false;

  /** @param {ReserveSetting} setting a preset, or milliseconds */
  constructor(setting) {
    const milliseconds = typeof setting === "string" ? PRESETS[setting] : setting;
    if (!(milliseconds >= 0 && milliseconds <= MOST * 1000)) {
      const presets = Object.keys(PRESETS).join(", ");
      throw new RangeError(`reserve must be ${presets} or 0 to ${MOST * 1000} milliseconds, not ${setting}.`);
    }
    this.#least = milliseconds / 1000;
  }

  /** Starts measuring afresh: for a new stream, or after a hold. */
  restart() {
    this.#due = null;
  }

  /**
   * Before any audio has come, the time that the server took to answer is the only sign of a poor link.
   * @param {number} seconds
   */
  roundTrip(seconds) {
    this.#roundTrip = Math.min(seconds, MOST_FROM_ROUND_TRIP);
  }

  /**
   * @param {number} now
   * @param {number} duration of the audio that arrived
   * @param {boolean} endsInPause a wait after a pause is for text, and says nothing about the link
   */
  arrived(now, duration, endsInPause) {
    if (this.#due === null || (this.#afterPause && now > this.#due)) this.#due = now;
    this.#jitter = Math.max(this.#jitterAt(now), Math.min(now - this.#due, MOST));
    this.#measuredAt = now;
    this.#due += duration;
    this.#afterPause = endsInPause;
  }

  /** @param {number} now */
  target(now) {
    return Math.min(MOST, this.#least + Math.max(this.#roundTrip, MARGIN * this.#jitterAt(now)));
  }

  /** @param {number} now */
  #jitterAt(now) {
    return this.#jitter * 0.5 ** ((now - this.#measuredAt) / HALF_LIFE);
  }
}

/** Detects a slow link by counting falls of the reserve under 100 ms. An underrun or a low second adds one. */
export class LinkWatch {
  /** @type {number[]} */
  #falls = [];
  /** @type {number | null} */
  #lowSince = null;
  /** A stream starts low by design, which is not a fall. */
  #recovered = false;
  #underruns = 0;

  restart() {
    this.#lowSince = null;
    this.#recovered = false;
  }

  /**
   * @param {number} now
   * @param {number} reserve while more speech is awaited
   * @param {number} underruns of the stream so far
   * @returns {boolean} whether the link is too slow
   */
  observe(now, reserve, underruns) {
    this.#falls = this.#falls.filter((at) => now - at < FALLS_WITHIN);
    if (underruns > this.#underruns) this.#falls.push(now);
    this.#underruns = underruns;
    this.#lowSince = reserve < LOW ? (this.#lowSince ?? now) : null;
    if (this.#lowSince === null) this.#recovered ||= reserve >= RECOVERED;
    else if (this.#recovered || now - this.#lowSince >= LOW_FOR) {
      this.#falls.push(now);
      this.#lowSince = now;
      this.#recovered = false;
    }
    return this.#falls.length >= FALLS;
  }
}
