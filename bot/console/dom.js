// Creates and updates all of the console's elements. A string is always text, never markup.

/** el("a.quiet", { href, onclick }, "text", child). Attributes and children that are null or false are left out. */
export function el(kind, attributes, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity).filter(isGiven)) element.append(child);
  return element;
}

/** Returns a function that draws data into the element, but only if it differs, so that focus and selection stay. */
export function redrawing(element, draw) {
  let shown;
  return (data) => {
    const json = JSON.stringify(data);
    if (json !== shown) fill(element, draw(data));
    shown = json;
  };
}

/** Shows the items in this order. Those that have not changed keep their elements. */
export function listing(element, draw) {
  let shown = new Map();
  return (items) => {
    const focused = document.activeElement;
    const pairs = items.map((item) => [JSON.stringify(item), item]);
    shown = new Map(pairs.map(([json, item]) => [json, shown.get(json) ?? draw(item)]));
    const rows = new Set(shown.values());
    for (const row of [...element.children]) if (!rows.has(row)) row.remove();
    let next = element.firstChild;
    for (const row of rows) {
      if (row === next) next = next.nextSibling;
      else element.insertBefore(row, next);
    }
    if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
  };
}

export const icon = (name) => el(`span.icon.icon-${name}`, { "aria-hidden": "true" });

export function button(kind, label, onclick, attributes) {
  return el(`button${kind}`, { type: "button", onclick, ...attributes }, label);
}

export function iconButton(name, label, onclick) {
  return button(".plain.square", icon(name), onclick, { "aria-label": label, title: label });
}

const isGiven = (value) => value !== null && value !== undefined && value !== false;
