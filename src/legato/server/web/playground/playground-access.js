/** The playground's token. The key is asked for only after a 401, and is kept nowhere. */

import { find } from "./playground-dom.js";
import { Server } from "./server.js";

/** A token is no longer used for anything new from this many seconds before it expires. */
const MARGIN = 5;

let token = "";
let expiresAt = Infinity;
/** @type {Promise<void> | undefined} */
let asking;

export async function currentToken() {
  if (Date.now() >= expiresAt) await askForKey();
  return token;
}

/** @param {string} path */
export async function get(path) {
  const server = new Server({ token: currentToken });
  try {
    return await server.request(path);
  } catch (error) {
    if (/** @type {any} */ (error).status !== 401) throw error;
    expiresAt = 0;
    return server.request(path);
  }
}

function askForKey() {
  const dialog = find("#key-dialog", HTMLDialogElement);
  const input = find("#key", HTMLInputElement);
  find("#key-form").onsubmit = async (event) => {
    event.preventDefault();
    const server = new Server({ token: input.value.trim() });
    input.value = "";
    try {
      const answer = await server.request("v1/tokens", {});
      token = answer.token;
      expiresAt = Date.now() + 1000 * Math.max(answer.expires_in / 2, answer.expires_in - MARGIN);
      dialog.close();
    } catch (error) {
      find("#key-problem").textContent = /** @type {Error} */ (error).message;
    }
  };
  return (asking ??= new Promise((resolve, reject) => {
    find("#key-problem").textContent = "";
    dialog.showModal();
    dialog.onclose = () => {
      asking = undefined;
      input.value = "";
      if (Date.now() < expiresAt) resolve();
      else reject(new Error("This server needs a key. Try again to enter one."));
    };
  }));
}
