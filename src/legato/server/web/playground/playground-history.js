/** The dialog that lists conversations, to reopen, export or delete one. */

import { currentToken, request } from "./playground-access.js";
import { button, find, make } from "./playground-dom.js";
import { t } from "./playground-language.js";
import { forget, openedIds } from "./playground-memory.js";
import { describe } from "./playground-problems.js";

/** @typedef {{id: string, persona: string, created_at: string, title: string | null}} Listed */

const PAGE = 20;
const TITLE = 80;

/** @param {string} id */
export const pathOf = (id) => `v1/conversations/${encodeURIComponent(id)}`;

/** @typedef {{listed: Listed[], older?: () => Promise<Page>, isOwn: boolean}} Page */

/** @returns {Promise<Page>} */
async function serversPage(after = "") {
  const { conversations, next } = await request(`v1/conversations?after=${encodeURIComponent(after)}`);
  return { listed: conversations, older: next && (() => serversPage(next)), isOwn: false };
}

/**
 * @param {string[]} ids
 * @returns {Promise<Page>}
 */
async function ownPage(ids) {
  // One that is not found is not forgotten, since it may belong to another key.
  const read = (/** @type {string} */ id) =>
    request(pathOf(id)).catch((error) => (error.status === 404 ? [] : Promise.reject(error)));
  const listed = (await Promise.all(ids.slice(0, PAGE).map(read))).flat().map((conversation) => {
    const first = conversation.messages.find((/** @type {any} */ { role }) => role === "user");
    return { ...conversation, title: first && [...first.content].slice(0, TITLE).join("") };
  });
  return { listed, older: ids.length > PAGE ? () => ownPage(ids.slice(PAGE)) : undefined, isOwn: true };
}

/** The server lists conversations only for a key or its own machine. Anyone else gets those opened here. */
async function firstPage() {
  if (await currentToken()) return ownPage(openedIds());
  return serversPage().catch((error) =>
    error.status === 403 ? ownPage(openedIds()) : Promise.reject(error),
  );
}

export class HistoryDialog {
  #dialog = find("#history-dialog", HTMLDialogElement);
  #list = find("#conversations");
  #older = find("#older", HTMLButtonElement);
  #owner;
  #loads = 0;

  /** @param {{current: () => string | undefined, open: (id: string) => void, deleted: (id: string) => void}} owner */
  constructor(owner) {
    this.#owner = owner;
    find("#history-close").onclick = () => this.#dialog.close();
    find("#history").onclick = () => {
      this.#list.replaceChildren();
      this.#dialog.showModal();
      void this.#load(firstPage);
    };
  }

  /** @param {() => Promise<void>} work */
  async #attempt(work) {
    find("#history-problem").textContent = "";
    this.#list.ariaBusy = "true";
    await work().catch((error) => (find("#history-problem").textContent = describe(error)));
    this.#list.ariaBusy = null;
  }

  /** @param {() => Promise<Page>} read */
  #load(read) {
    const load = ++this.#loads;
    this.#older.hidden = true;
    return this.#attempt(async () => {
      const { listed, older, isOwn } = await read();
      if (load !== this.#loads) return;
      this.#list.append(...listed.map((each) => this.#row(each)));
      find("#history-own").hidden = !isOwn;
      this.#older.hidden = !older;
      this.#older.onclick = () => older && this.#load(older);
    });
  }

  /** @param {Listed} conversation */
  #row({ id, persona, created_at, title }) {
    const name = title || t("Nothing said yet");
    const time = new Date(created_at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    const open = button(make("b", "", name), () => {
      this.#dialog.close();
      this.#owner.open(id);
    });
    open.append(make("small", "", `${time} · ${persona}`));
    open.ariaCurrent = id === this.#owner.current() ? "true" : null;
    const save = async () => {
      const href = URL.createObjectURL(
        await request(`${pathOf(id)}/transcript`, undefined, { asBlob: true }),
      );
      const download = `legato-${created_at.slice(0, 19).replace(/\D/g, "-")}.md`;
      Object.assign(make("a", ""), { href, download }).click();
      // Some browsers read the address only after asking where to save.
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    };
    const remove = async () => {
      if (!confirm(t("Delete “{title}”? This cannot be undone.", { title: name }))) return;
      await request(pathOf(id), undefined, { method: "DELETE" }).catch((error) => {
        if (error.status !== 404) throw error;
      });
      row.remove();
      forget(id);
      this.#owner.deleted(id);
    };
    const row = make(
      "li",
      "",
      open,
      button(t("Export"), () => this.#attempt(save)),
      button(t("Delete"), () => this.#attempt(remove)),
    );
    return row;
  }
}
