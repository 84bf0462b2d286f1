// The list of messages, each of which opens to show its key, value and headers.

import { element, muted, visible } from "./dom.js";
import { count, plural, timestamp } from "./format.js";

const PREVIEW_CHARACTERS = 200;
const PREVIEW_BYTES = 32;
const TITLES = ["Time (UTC)", "Partition", "Offset", "Key", "Value"];

export class MessageList {
  #rows = new Map();
  #body = element("div", {});
  node = element(
    "div",
    { class: "card messages", hidden: "" },
    element(
      "div",
      { class: "titles" },
      TITLES.map((title) => element("span", {}, title)),
    ),
    this.#body,
  );

  /** A row that was there before stays as it is, open or closed. One at `opened` begins open. */
  show(messages, opened = null) {
    const rows = new Map(messages.map((it) => [it, this.#rows.get(it) ?? row(it, opened)]));
    for (const [message, old] of this.#rows) if (!rows.has(message)) old.remove();
    let next = this.#body.firstChild;
    for (const each of rows.values()) {
      if (each === next) next = next.nextSibling;
      else this.#body.insertBefore(each, next);
    }
    this.#rows = rows;
    this.node.hidden = rows.size === 0;
  }
}

function row(message, opened) {
  const { partition, offset, key, value } = message;
  const cells = [timestamp(message.timestamp), partition, offset, preview(key), preview(value)];
  const summary = cells.map((cell) => element("span", {}, cell));
  const node = element("details", {}, element("summary", {}, summary));
  node.addEventListener("toggle", () => node.append(whole(message)), { once: true });
  node.open = offset === opened;
  return node;
}

function preview(data) {
  if (data === null) return muted("null");
  if (data.size === 0) return muted("empty");
  if (data.base64 !== undefined) return [muted("hex "), hex(decode(data).slice(0, PREVIEW_BYTES))];
  const characters = [...data.text];
  const isCut = characters.length > PREVIEW_CHARACTERS;
  return [characters.slice(0, PREVIEW_CHARACTERS).join(""), isCut && "…"];
}

function whole({ key, value, headers, more_headers }) {
  const entry = (name, data) => [element("dt", {}, name), element("dd", {}, block(data))];
  return element(
    "dl",
    {},
    entry("Key", key),
    entry("Value", value),
    headers.map((it) => entry(["Header ", element("code", {}, preview(it.key))], it.value)),
    more_headers && [element("dt", {}, "Headers"), element("dd", {}, "More are not shown.")],
  );
}

function block(data) {
  if (data === null || data.size === 0) return preview(data);
  const isText = data.base64 === undefined;
  const given = isText ? new TextEncoder().encode(data.text) : decode(data);
  const size = plural(data.size, "byte");
  const cut = given.length < data.size && `, of which the first ${count(given.length)} are shown`;
  if (isText) return [element("pre", {}, visible(data.text, "\n\t")), muted(size, cut)];
  return [
    element("pre", {}, hex(given)),
    element("pre", {}, data.base64),
    muted(size, cut, ". Not UTF-8, so in hex and in base64"),
  ];
}

function decode({ base64 }) {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

function hex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");
}
