/** Requests and sockets to a Legato server. */

import { failure } from "./events.js";

/**
 * @typedef {{type: string, [field: string]: any}} Message
 *
 * @typedef {object} ServerOptions
 * @property {string | URL} [url] by default, where this module came from
 * @property {string | (() => string | undefined | Promise<string | undefined>)} [token] a function is asked
 *   again for each connection
 *
 * @typedef {object} SocketListener
 * @property {(message: Message) => void} message
 * @property {(bytes: Uint8Array<ArrayBuffer>) => void} audio
 * @property {(code: number, reason: string) => void} lost with the close code; not called after `close`
 */

const CONNECT_WITHIN = 10_000;
/** What a header, and what a socket's subprotocol, can carry. */
const FITS_HEADER = /^[ -~]*$/;
const FITS_SUBPROTOCOL = /^[\w!#$%&'*+.^`|~-]*$/;

export class Server {
  #base;
  #token;

  /** @param {ServerOptions} options */
  constructor({ url = new URL(".", import.meta.url), token }) {
    this.#base = new URL(String(url).replace(/^ws/, "http").replace(/\/?$/, "/"), location.href);
    if (!/^https?:$/.test(this.#base.protocol))
      throw new RangeError(`url must start with http:// or https://, which ${url} does not.`);
    this.#token = token;
  }

  /**
   * Gives the answer's JSON, or throws an error with a `code` and, if there was an answer, a `status`.
   * @param {string} path
   * @param {object} [body] makes it a POST
   * @param {{method?: string, within?: number, asBlob?: boolean}} [options] `within` is in milliseconds
   */
  async request(path, body, { method = body ? "POST" : "GET", within = 6 * CONNECT_WITHIN, asBlob } = {}) {
    const token = await this.#credential(FITS_HEADER);
    const response = await fetch(new URL(path, this.#base), {
      method,
      headers: {
        ...(body && { "Content-Type": "application/json" }),
        ...(token && { Authorization: `Bearer ${token}` }),
      },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(within),
    }).catch(() => Promise.reject(this.#unreachable()));
    const answer = await (asBlob && response.ok ? response.blob() : response.json()).catch(() => null);
    if (response.ok && answer) return answer;
    const { status } = response;
    const foreign = `The answer from ${this.#base} (${status}) is not Legato's. Check the url option and any proxy.`;
    const { code, message } = answer?.error ?? {};
    throw Object.assign(failure(code ?? "connection_failed", message ?? foreign), { status });
  }

  /**
   * @param {string} path
   * @param {SocketListener} listener
   * @returns {Promise<Socket>}
   */
  async connect(path, listener) {
    const token = await this.#credential(FITS_SUBPROTOCOL);
    const address = new URL(path, this.#base).href.replace(/^http/, "ws");
    const socket = new WebSocket(address, token ? ["legato", `token.${token}`] : []);
    const timer = setTimeout(() => socket.close(), CONNECT_WITHIN);
    return new Promise((resolve, reject) => {
      socket.onopen = () => resolve(new Socket(socket, listener));
      socket.onclose = () => reject(this.#unreachable());
    }).finally(() => clearTimeout(timer));
  }

  /**
   * The token, or "" for none. It is checked here because the browser's own complaint would quote it.
   * @param {RegExp} fits
   */
  async #credential(fits) {
    const source = this.#token;
    let token;
    try {
      token = (typeof source === "function" ? await source() : source) ?? "";
    } catch (error) {
      throw failure(
        "unauthorized",
        `Could not get a token: ${error instanceof Error ? error.message : error}`,
      );
    }
    if (typeof token === "string" && fits.test(token.trim())) return token.trim();
    throw failure(
      "unauthorized",
      'The token is malformed. Pass only the "token" string from POST /v1/tokens.',
    );
  }

  #unreachable() {
    // A browser does not tell a page why a connection was refused.
    const advice =
      "Check that it is running, that it allows this page's origin, and the token if it has keys.";
    return failure("connection_failed", `Could not connect to ${this.#base}. ${advice}`);
  }
}

export class Socket {
  #socket;

  /**
   * @param {WebSocket} socket
   * @param {SocketListener} listener
   */
  constructor(socket, listener) {
    this.#socket = socket;
    socket.binaryType = "arraybuffer";
    socket.onclose = ({ code, reason }) => listener.lost(code, reason);
    socket.onmessage = ({ data }) =>
      typeof data === "string" ? listener.message(JSON.parse(data)) : listener.audio(new Uint8Array(data));
  }

  /** Bytes that the link has not taken yet. */
  get unsent() {
    return this.#socket.bufferedAmount;
  }

  /** @param {Message | ArrayBuffer} message */
  send(message) {
    if (this.#socket.readyState !== WebSocket.OPEN) return;
    this.#socket.send(message instanceof ArrayBuffer ? message : JSON.stringify(message));
  }

  close(code = 1000) {
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close(code);
  }
}

/** @type {(message: Message) => import("./events.js").Events["error"]} */
export const errorOf = ({ id, code, message, retry_after }) => ({
  id,
  code,
  message,
  retryAfter: retry_after,
});
