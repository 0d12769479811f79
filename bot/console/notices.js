// Shows notices on the screen, and announces them through a screen reader.

import { el, fill, iconButton } from "./dom.js";
import { say } from "./words.js";

const SUCCESS_NOTICE_MS = 5000;
const MAX_ANNOUNCED_CHARS = 600;

/** A problem stays until it is dismissed. */
export function notify(text, { good = false } = {}) {
  const close = iconButton("close", say("dismiss"), () => toast.remove());
  const toast = el(good ? "div.toast" : "div.toast.bad", null, el("span", null, text), close);
  fill(document.getElementById("notice"), toast);
  if (good) setTimeout(() => toast.remove(), SUCCESS_NOTICE_MS);
}

export function announce(text) {
  const announcer = document.getElementById("announcer");
  announcer.append(el("p", null, text.slice(0, MAX_ANNOUNCED_CHARS)));
  if (announcer.children.length > 5) announcer.firstChild.remove();
}

export function clearNotices() {
  for (const id of ["notice", "announcer"]) fill(document.getElementById(id));
}

/** Makes a handler that ignores presses while it is running, and shows what goes wrong. */
export function action(work) {
  let busy = false;
  return async (...given) => {
    if (busy) return;
    busy = true;
    fill(document.getElementById("notice"));
    try {
      await work(...given);
    } catch (error) {
      if (error.status !== 401) notify(error.message);
    } finally {
      busy = false;
    }
  };
}
