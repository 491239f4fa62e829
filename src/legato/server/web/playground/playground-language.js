/** The page is in Chinese if the browser is, and otherwise in English. */

import { CHINESE } from "./playground-chinese.js";

/** @typedef {keyof typeof CHINESE} Phrase */

export const IS_CHINESE = /^zh\b/i.test(navigator.language);
const ATTRIBUTES = ["aria-label", "placeholder", "data-empty"];

/**
 * The words in the page's language, or as they are if it has none for them.
 * @param {string} english
 */
export function translated(english) {
  return IS_CHINESE && Object.hasOwn(CHINESE, english) ? CHINESE[/** @type {Phrase} */ (english)] : english;
}

/**
 * @param {Phrase} phrase
 * @param {Record<string, unknown>} [values] for its `{names}`
 */
export function t(phrase, values = {}) {
  return translated(phrase).replace(/\{(\w+)\}/g, (_, name) => String(values[name]));
}

/** Call it once, before any text of a user's is on the page. */
export function translatePage() {
  if (!IS_CHINESE) return;
  document.documentElement.lang = "zh-Hans";
  for (const element of document.querySelectorAll("*")) {
    for (const { name, value } of element.attributes)
      if (ATTRIBUTES.includes(name)) element.setAttribute(name, translated(value));
    for (const node of element.childNodes) {
      if (!(node instanceof Text)) continue;
      // The page's source is wrapped and indented.
      const english = node.data.trim().replace(/\n +/g, " ");
      if (translated(english) !== english)
        node.data = node.data.replace(/\S(.*\S)?/s, () => translated(english));
    }
  }
}
