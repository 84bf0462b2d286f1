// Builds elements. Every string becomes a text node here, so nothing from the server is ever markup.

const SVG = "http://www.w3.org/2000/svg";

// Characters that have no shape, or change the direction of others, and could disguise a name.
const INVISIBLE = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

export function element(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes, ...children) {
  return fill(document.createElementNS(SVG, tag), attributes, children);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...nodes(children));
  return node;
}

/** Children may be nested lists. Null, false and the empty string are left out. */
function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .flatMap((child) => (child instanceof Node ? child : visible(String(child))));
}

/** Text with a mark in the place of each invisible character, but for those in `kept`. */
export function visible(text, kept = "") {
  return text.split(INVISIBLE).map((part, index) => {
    if (index % 2 === 0 || kept.includes(part)) return new Text(part);
    const code = part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
    return element("span", { class: "mark" }, ESCAPES[part] ?? `U+${code}`);
  });
}

/** Sets the children, but leaves alone what is the same, so that focus and selection survive. */
export function show(parent, ...children) {
  const present = [...parent.childNodes];
  const wanted = nodes(children);
  for (const [index, node] of wanted.entries()) {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) continue;
    else if (old.cloneNode().isEqualNode(node.cloneNode())) show(old, [...node.childNodes]);
    else old.replaceWith(node);
  }
  for (const old of present.slice(wanted.length)) old.remove();
}

/** A `tone` is good, warn, bad or plain. */
export function note(tone, ...children) {
  return element("p", { class: `note ${tone}` }, children);
}

export function badge(tone, text) {
  return element("span", { class: `badge ${tone}` }, text);
}

export function muted(...children) {
  return element("span", { class: "muted" }, children);
}

export function empty(text) {
  return element("p", { class: "card empty" }, text);
}

export function heading(level, title, ...beside) {
  return element("div", { class: "heading" }, element(level, {}, title), beside);
}

export function field(label, control) {
  return element("label", {}, element("span", {}, label), control);
}

/** A column is its title, what gives a row's cell, and perhaps a class: number or name. */
export function table(label, columns, rows) {
  const head = columns.map(([title, , kind = ""]) =>
    element("th", { scope: "col", class: kind }, title),
  );
  const line = (row) =>
    columns.map(([, cell, kind = ""]) => element("td", { class: kind }, cell(row)));
  const body = rows.map((row) => element("tr", {}, line(row)));
  // It scrolls sideways on a narrow screen, which a keyboard can do only if it has the focus.
  return element(
    "div",
    { class: "card scrolls", role: "region", "aria-label": label, tabindex: 0 },
    element("table", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, body)),
  );
}
