/** The playground's token. The key is asked for only after a 401, and is kept nowhere. */

import { failure } from "./events.js";
import { find } from "./playground-dom.js";
import { t } from "./playground-language.js";
import { describe } from "./playground-problems.js";
import { Server } from "./server.js";

/** A token is no longer used for anything new from this many seconds before it expires. */
const MARGIN = 5;

let token = "";
let expiresAt = Infinity;
/** @type {Promise<void> | undefined} */
let asking;

/** Gets a `key` event each time that a key has been accepted. */
export const access = new EventTarget();

export async function currentToken() {
  if (Date.now() >= expiresAt) await askForKey();
  return token;
}

/** @type {Server["request"]} */
export async function request(...parts) {
  const used = await currentToken();
  try {
    return await new Server({ token: used }).request(...parts);
  } catch (error) {
    if (/** @type {any} */ (error).status !== 401) throw error;
    if (used === token) expiresAt = 0;
    return new Server({ token: await currentToken() }).request(...parts);
  }
}

/**
 * A refused socket gives no reason. A request does, and asks for a key if that is what is missing.
 * @returns {Promise<boolean>} whether there is a new token to try with
 */
export async function renewAccess() {
  const before = token;
  await request("v1/models");
  return token !== before;
}

function askForKey() {
  const dialog = find("#key-dialog", HTMLDialogElement);
  const input = find("#key", HTMLInputElement);
  find("#key-cancel").onclick = () => dialog.close();
  find("#key-form").onsubmit = async (event) => {
    event.preventDefault();
    const server = new Server({ token: input.value.trim() });
    input.value = "";
    try {
      const answer = await server.request("v1/tokens", {});
      token = answer.token;
      expiresAt = Date.now() + 1000 * Math.max(answer.expires_in / 2, answer.expires_in - MARGIN);
      find("#enter-key").hidden = true;
      access.dispatchEvent(new Event("key"));
      dialog.close();
    } catch (error) {
      const { code, status } = /** @type {any} */ (error);
      find("#key-problem").textContent =
        code === "unauthorized" || status === 403
          ? t("That is not one of this server's keys. Check it, and paste it again.")
          : describe(error);
    }
  };
  return (asking ??= new Promise((resolve, reject) => {
    find("#key-problem").textContent = "";
    dialog.showModal();
    dialog.onclose = () => {
      asking = undefined;
      input.value = "";
      if (Date.now() < expiresAt) return resolve();
      find("#enter-key").hidden = false;
      reject(failure("unauthorized", "No key was given."));
    };
  }));
}
