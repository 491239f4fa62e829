/** The banner that says what went wrong. It floats over the page, so it is always in sight and moves nothing. */

import { button, find, make } from "./playground-dom.js";
import { IS_CHINESE, t, translated } from "./playground-language.js";

/** Characters that are shown at once, in about three lines. Sentences beyond them are behind "More". */
const room = () => Math.min(170, innerWidth / 3.5);

/**
 * @param {string} message empty for none
 * @param {string[]} causes a sentence that comes twice in them is shown once
 */
export function showProblem(message, ...causes) {
  const sentences = [...new Set(causes.flatMap((cause) => cause.split(/(?<=\.) +/)))];
  let shown = message;
  while (sentences.length && (!shown || shown.length + sentences[0].length < room()))
    shown = `${shown} ${sentences.shift()}`.trim();
  if (!shown) return find("#problem").replaceChildren();
  const more = sentences.length
    ? [make("details", "", make("summary", "", t("More")), sentences.join(" "))]
    : [];
  const dismiss = Object.assign(
    button("", () => showProblem("")),
    { className: "dismiss", ariaLabel: t("Dismiss") },
  );
  find("#problem").replaceChildren(make("div", "", make("p", "", shown), ...more), dismiss);
}

/**
 * In a visitor's words, where the client's own are for a programmer. The server's are only in English.
 * @param {any} error
 */
export function describe({ code, message, status }) {
  if (translated(message) !== message) return translated(message);
  if (code === "unauthorized") return t("This server needs a key. Press “Enter key” to give it.");
  if (code === "connection_failed" && !status)
    return t("Could not connect to the server. Check that it is running.");
  if (code === "connection_lost" && !message.startsWith("The turn"))
    return t("The connection to the server was lost.");
  return IS_CHINESE ? `${t("Something went wrong.")}${message}` : message;
}

/** @param {unknown} error */
export function showError(error) {
  showProblem("", describe(error));
}
