/** What the client tells a page. */

/**
 * @typedef {"complete" | "cancelled" | "failed"} Reason
 * @typedef {[number, number]} Pair
 * @typedef {{type: "message", role: string, content: string, interrupted: boolean}
 *   | {type: "tool_call", call_id: string, name: string, arguments: object | null}
 *   | {type: "tool_result", call_id: string, name: string, output: string}} Item
 *
 * @typedef {object} Events
 * @property {{id: string, format: string}} start the first sample is heard
 * @property {{id: string, text: string, span: Pair, range: Pair, start: number, end: number}} word
 * @property {{id: string, name: string, start: number, end: number}} viseme
 * @property {{id: string, name: string, start: number}} mark its moment is heard
 * @property {{id: string, text: string, span: Pair, range: Pair, reason: string}} skipped
 * @property {{id: string, voice: string | null, download: boolean}} loading null when the wait is over
 * @property {{id: string, reserve: number, target: number, underruns: number}} buffer milliseconds
 * @property {{id: string, reason: Reason}} end
 * @property {{id?: string, code: string, message: string, retryAfter?: number}} error
 * @property {{blocked: boolean}} blocked
 * @property {{format: string, reason: "unsupported" | "slow_link"}} format
 * @property {{state: string}} state
 * @property {{text: string, final: boolean, continues: boolean}} transcript
 * @property {{id: string, text: string, continues: boolean}} reply
 * @property {Item} item a tool's call or result
 * @property {{id: string, heard: number}} interrupted
 * @property {{id: string, endOfTurn: number, recognition: number, firstToken: number, firstAudio: number,
 *   total: number}} latency seconds
 * @property {{code: string}} notice
 * @property {{level: number}} microphone
 */

export class Emitter {
  /** @type {Map<string, Set<(event: any) => void>>} */
  #listeners = new Map();

  /**
   * @template {keyof Events} Type
   * @param {Type} type
   * @param {(event: Events[Type]) => void} listener
   * @returns {() => void} removes the listener
   */
  on(type, listener) {
    const listeners = this.#listeners.get(type) ?? new Set();
    this.#listeners.set(type, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  /**
   * Listeners run once the caller's own work is done, so they may call back into it, or throw.
   * @template {keyof Events} Type
   * @param {Type} type
   * @param {Events[Type]} event
   */
  emit(type, event) {
    const listeners = this.#listeners.get(type);
    if (type === "error" && !listeners?.size) console.error("Legato:", event);
    for (const listener of listeners ?? []) queueMicrotask(() => listeners?.has(listener) && listener(event));
  }
}

/**
 * @param {string} code
 * @param {string} message
 */
export function failure(code, message) {
  return Object.assign(new Error(message), { code });
}
