// Shows the command menu that opens on "/". The focus stays in the text box.

import { el, fill } from "./dom.js";
import { poll } from "./waiting.js";
import { language, say } from "./words.js";

export class CommandMenu {
  #all = [];
  #offered = [];
  #chosen = 0;

  constructor({ api, signal }, box, onChange) {
    this.box = box;
    this.onChange = onChange;
    const onmousedown = (event) => event.preventDefault();
    const about = { id: "commands", role: "listbox", "aria-label": say("commands"), tabindex: -1 };
    this.element = el("ul.menu", { ...about, hidden: true, onmousedown });
    box.setAttribute("aria-controls", "commands");
    box.setAttribute("aria-autocomplete", "list");
    box.addEventListener("blur", () => this.#offer([]));
    poll(5000, signal, async () => {
      this.#all = (await api.get("/api/commands")).commands;
      this.update();
      return false;
    });
  }

  isCommand(text) {
    const word = text.trim().split(/\s/, 1)[0].toLowerCase();
    return this.#all.some(({ name }) => word === `/${name}`);
  }

  update() {
    const typed = document.activeElement === this.box && this.box.value.match(/^\/(\w*)$/)?.[1].toLowerCase();
    const offered = typeof typed === "string" ? this.#all.filter(({ name }) => name.startsWith(typed)) : [];
    this.#offer(
      offered,
      Math.max(
        offered.findIndex(({ name }) => name === typed),
        0,
      ),
    );
  }

  /** Returns whether the menu handled the key. Enter on a command that is typed in full sends it. */
  press({ key, shiftKey }) {
    const [offered, chosen] = [this.#offered, this.#offered[this.#chosen]];
    const move = { ArrowDown: 1, ArrowUp: offered.length - 1 }[key];
    if (!chosen || shiftKey) return false;
    if (move !== undefined) this.#offer(offered, (this.#chosen + move) % offered.length);
    else if (key === "Escape") this.#offer([]);
    else if (key === "Tab" || (key === "Enter" && this.box.value !== `/${chosen.name}`)) this.#take(chosen);
    else return false;
    return true;
  }

  #take({ name }) {
    this.box.value = `/${name} `;
    this.onChange();
  }

  #offer(commands, chosen = 0) {
    [this.#offered, this.#chosen] = [commands, chosen];
    const rows = commands.map((command, n) =>
      el(
        "li",
        {
          id: `command-${n}`,
          role: "option",
          "aria-selected": `${n === chosen}`,
          onclick: () => this.#take(command),
        },
        el(
          "span",
          null,
          el("strong", null, `/${command.name}`),
          " ",
          el("small.quiet", null, command.argument),
        ),
        el("span.quiet", null, command.description[language]),
      ),
    );
    fill(this.element, rows).hidden = !rows.length;
    this.box.setAttribute("aria-activedescendant", rows[chosen]?.id ?? "");
    rows[chosen]?.scrollIntoView({ block: "nearest" });
  }
}
