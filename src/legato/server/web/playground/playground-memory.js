/** What the browser keeps of conversations: their ids, and nothing that was said. */

const CURRENT = "legato.conversation";
const OPENED = "legato.conversations";
const MOST_OPENED = 100;

/**
 * A browser may refuse storage. The page then works as before, and only forgets.
 * @template T
 * @param {() => T} use
 */
function ifAllowed(use) {
  try {
    return use();
  } catch {
    return undefined;
  }
}

/** This tab's conversation. A new tab starts with the one that was last opened in any. */
export function currentId() {
  return ifAllowed(() => sessionStorage.getItem(CURRENT) ?? localStorage.getItem(CURRENT)) || undefined;
}

/** The last opened is first. @returns {string[]} */
export function openedIds() {
  return ifAllowed(() => localStorage.getItem(OPENED)?.match(/\S+/g)) ?? [];
}

/** @param {string} id empty for none */
export function remember(id) {
  const opened = [...new Set([id, ...openedIds()])].slice(0, MOST_OPENED);
  ifAllowed(() => {
    for (const storage of [sessionStorage, localStorage]) storage.setItem(CURRENT, id);
    localStorage.setItem(OPENED, opened.join(" ").trim());
  });
}

/** @param {string} id */
export function forget(id) {
  const others = openedIds().filter((each) => each !== id);
  ifAllowed(() => localStorage.setItem(OPENED, others.join(" ")));
}
