// Renders the bot's Markdown, which the gateway parses into a tree, as a few known kinds of element.

import { el } from "./dom.js";
import { code } from "./parts.js";

const MAX_REQUEST_CHARS = 200_000; // of one request
const MAX_REQUEST_TEXTS = 200;
const PLAIN = new Set("p strong em s code br hr ul li blockquote thead tbody tr".split(" "));
const LINK = /^(https?:\/\/|mailto:)/i;

export class Markdown {
  #asked = [];

  constructor(api) {
    this.api = api;
  }

  /** Never fails: a text that cannot be read is shown as it is. Texts are sent in batches. */
  async render(text) {
    const tree = text && text.length <= MAX_REQUEST_CHARS ? await this.#read(text) : null;
    return tree ? el("div.prose", null, tree.map(build)) : el("div.prose.verbatim", null, text);
  }

  #read(text) {
    if (!this.#asked.length) queueMicrotask(() => this.#send());
    return new Promise((resolve) => this.#asked.push({ text, resolve }));
  }

  #send() {
    while (this.#asked.length) {
      let chars = 0;
      const over = this.#asked.findIndex(
        ({ text }, n) => (chars += text.length) > MAX_REQUEST_CHARS || n === MAX_REQUEST_TEXTS,
      );
      const batch = this.#asked.splice(0, over < 0 ? Infinity : over);
      this.api
        .post("/api/markdown", { texts: batch.map(({ text }) => text) })
        .catch(() => ({ trees: [] }))
        .then(({ trees }) => batch.forEach(({ resolve }, n) => resolve(trees[n])));
    }
  }
}

function build(node) {
  if (typeof node === "string") return node;
  const { tag, href, start, align } = node;
  const children = node.children.map(build);
  if (PLAIN.has(tag)) return el(tag, null, children);
  if (tag === "pre") return code(children.join(""));
  if (tag === "ol") return el("ol", { start }, children);
  if (tag === "th" || tag === "td") return el(tag, { "data-align": align }, children);
  if (tag === "table") return el("div.wide", { tabindex: 0 }, el("table", null, children));
  if (/^h[1-6]$/.test(tag)) return el(`h${Math.min(Number(tag[1]) + 1, 6)}`, null, children);
  if (tag === "a" && LINK.test(href)) {
    return el("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
  }
  return children;
}
