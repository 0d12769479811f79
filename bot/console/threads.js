// Shows the list of chats, most recent first.

import { el, icon, iconButton, listing } from "./dom.js";
import { mark, moreButton, time } from "./parts.js";
import { poll } from "./waiting.js";
import { say } from "./words.js";

const PAGE_SIZE = 50;
const POLL_MS = 15_000;

export function threadList({ api, signal, mayAct }, current, onTitle) {
  const rows = el("ul");
  const show = listing(rows, (thread) => row(thread, thread.thread_id === current));
  const none = el("p.empty", { hidden: true }, say("noChats"));
  const more = moreButton(".plain", () => load(++pages));
  let pages = 1;
  let latest = 0;

  async function load() {
    const [turn, found] = [++latest, new Map()];
    let offset = 0;
    for (let page = 0; page < pages && offset !== null; page++) {
      const { threads, next } = await api.get(`/api/threads?limit=${PAGE_SIZE}&offset=${offset}`);
      for (const thread of threads) found.set(thread.thread_id, thread);
      offset = next;
    }
    if (turn !== latest) return;
    show([...found.values()]);
    none.hidden = found.size > 0;
    more.hidden = offset === null;
    if (found.has(current)) onTitle(found.get(current).title);
  }

  poll(POLL_MS, signal, load);
  const close = iconButton("close", say("close"));
  close.classList.add("narrow");
  const fresh = mayAct && el("a.button", { href: "#/chat" }, icon("plus"), say("newChat"));
  const head = el("div.row", null, fresh, close);
  const element = el("nav.threads", { "aria-label": say("chats"), tabindex: -1 }, head, rows, none, more);
  return { element, refresh: () => load().catch(() => {}) }; // the next poll retries
}

function row({ thread_id, title, state, updated_at }, isCurrent) {
  const link = el(
    "a",
    { href: `#/chat/${thread_id}`, "aria-current": isCurrent && "page" },
    el("span.title", null, title || say("untitled")),
    state !== "idle" && mark(state === "waiting" ? "parked" : state),
    time(updated_at),
  );
  return el("li", null, link);
}
