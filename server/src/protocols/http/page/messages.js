// The message browser: its form, and the one thing at a time that it is doing.

import { expected, get, isRefusal, poll } from "./api.js";
import { element, empty, field, heading, note, show } from "./dom.js";
import { count, percent, plural } from "./format.js";
import { isLater, merge, Reader, ROWS_MAX } from "./reader.js";
import { remember } from "./routes.js";
import { MessageList } from "./rows.js";

const TAIL_PAUSE_MS = 1000;

export async function messages(container, parameters, left) {
  container.append(empty("Loading…"));
  // A name can be typed without these suggestions, and what is wrong will be said then.
  const { topics = [] } = await get("topics", {}, left).catch(expected);
  if (!left.aborted) new Browser(container, topics, left).open(parameters);
}

class Browser {
  #inputs = {
    topic: element("input", { name: "topic", list: "topic-names", required: "" }),
    partition: element("input", { name: "partition", type: "number", min: 0, placeholder: "all" }),
    offset: element("input", { name: "offset", type: "number", min: 0, placeholder: "newest" }),
    key: element("input", { name: "key", placeholder: "any" }),
  };
  #buttons = {
    show: element("button", { class: "primary" }, "Show"),
    tail: element("button", {}, "Live tail"),
    newer: element("button", { hidden: "" }, "Newer"),
    older: element("button", { hidden: "" }, "Older"),
    stop: element("button", { hidden: "" }, "Stop"),
  };
  #notices = element("div", { role: "alert" });
  #status = element("span", { role: "status" }, "Choose a topic.");
  #progress = element("progress", { hidden: "", "aria-label": "Progress" });
  #list = new MessageList();
  #task = new AbortController();
  #reader = null;
  #left;

  constructor(container, topics, left) {
    this.#left = left;
    const { topic, partition, offset, key } = this.#inputs;
    const { show: submit, tail, newer, older, stop } = this.#buttons;
    const names = topics.map(({ name }) => element("option", { value: name }));
    const form = element(
      "form",
      { class: "card", autocomplete: "off", spellcheck: false },
      [field("Topic", topic), field("Partition", partition), field("Offset", offset)],
      [field("Key, exactly", key), submit, tail, element("datalist", { id: "topic-names" }, names)],
    );
    const tools = [this.#status, this.#progress, stop, newer, older];
    const toolbar = element("div", { class: "toolbar" }, tools);
    const title = heading("h1", "Messages");
    container.replaceChildren(title, form, this.#notices, toolbar, this.#list.node);

    form.addEventListener("submit", (event) => {
      event.preventDefault();
      const wish = Object.fromEntries(new FormData(form));
      if (event.submitter === tail) Object.assign(wish, { offset: "", key: "", tail: "1" });
      remember("pushState", "messages", wish);
      this.open(wish);
    });
    newer.addEventListener("click", () => this.#run((signal) => this.#turn("newer", signal)));
    older.addEventListener("click", () => this.#run((signal) => this.#turn("older", signal)));
    stop.addEventListener("click", () => {
      this.#task.abort();
      this.#setBusy(false);
      this.#status.prepend("Stopped. ");
      submit.focus();
    });
  }

  open(wish) {
    if (!wish.topic) return;
    for (const [name, input] of Object.entries(this.#inputs)) input.value = wish[name] ?? "";
    const offset = wholeNumber(wish.offset);
    this.#reader = new Reader(wish.topic, wholeNumber(wish.partition));
    this.#buttons.newer.hidden = this.#buttons.older.hidden = true;
    this.#list.show([]);
    this.#run(async (signal) => {
      if (wish.key) return this.#search(wish.key, offset, signal);
      this.#reader.seek(offset);
      return wish.tail ? this.#tail(signal) : this.#turn("older", signal, offset);
    });
  }

  /** Ends what was going on, and does `work` with fresh news of the partitions. */
  async #run(work) {
    this.#task.abort();
    this.#task = new AbortController();
    const signal = AbortSignal.any([this.#left, this.#task.signal]);
    show(this.#status, "Reading…");
    this.#setBusy(true);
    const failure = await this.#reader
      .refresh(signal)
      .then(() => work(signal))
      .then(() => null, expected);
    if (signal.aborted) return;
    this.#setBusy(false);
    this.#report(failure);
    if (failure) show(this.#status, "Reading has failed.");
  }

  async #turn(direction, signal, offset = null) {
    const reader = this.#reader;
    const page = await reader[direction](signal, (share) => this.#setProgress(share));
    this.#list.show(page, offset);
    const { newer, older } = this.#buttons;
    newer.hidden = older.hidden = false;
    const focused = document.activeElement;
    newer.disabled = !reader.hasNewer;
    older.disabled = !reader.hasOlder;
    if (focused.disabled) (focused === older ? newer : older).focus();
    const isMissing = offset !== null && !page.some((message) => message.offset === offset);
    const isEmpty = !page.length && !reader.hasNewer && !reader.hasOlder;
    show(
      this.#status,
      isMissing && `No message has the offset ${offset}. `,
      isEmpty ? "There are no messages." : `${plural(page.length, "message")}, newest first.`,
    );
  }

  async #tail(signal) {
    const reader = this.#reader;
    let rows = await reader.older(signal, (share) => this.#setProgress(share));
    let [arrived, skipped] = [0, 0];
    this.#progress.hidden = true;
    const step = async () => {
      let fresh = [];
      try {
        await reader.refresh(signal);
        await reader.tail(signal, (messages, passed) => {
          fresh = merge(fresh, messages, isLater).slice(0, ROWS_MAX);
          arrived += messages.length;
          skipped += passed;
        });
      } finally {
        // The reader has moved past these, even if another partition has failed.
        rows = [...fresh, ...rows].slice(0, ROWS_MAX);
      }
      this.#list.show(rows);
      show(
        this.#status,
        `Live tail: ${plural(arrived, "new message")}. The newest ${ROWS_MAX} are kept.`,
        skipped > 0 && ` Skipped ${plural(skipped, "offset")} to keep up.`,
      );
    };
    let last = null;
    await poll(signal, TAIL_PAUSE_MS, step, (failure) => {
      last = failure;
      this.#report(failure);
    });
    if (isRefusal(last)) throw last;
  }

  async #search(key, offset, signal) {
    let [rows, matches] = [[], 0];
    const tell = (share) =>
      show(
        this.#status,
        `Searched ${percent(share)}: ${plural(matches, "message")} with this key.`,
        matches > ROWS_MAX && ` The newest ${count(ROWS_MAX)} are shown.`,
      );
    tell(0);
    await this.#reader.search(key, offset, signal, (messages, share) => {
      rows = merge(rows, messages, isLater).slice(0, ROWS_MAX);
      matches += messages.length;
      this.#list.show(rows);
      this.#setProgress(share);
      tell(share);
    });
    tell(1);
  }

  #setBusy(isBusy) {
    this.#buttons.stop.hidden = this.#progress.hidden = !isBusy;
    this.#setProgress(0);
  }

  #setProgress(share) {
    this.#progress.value = share;
  }

  #report(failure) {
    const { offline } = this.#reader;
    const names = offline.slice(0, 20).join(", ") + (offline.length > 20 ? " and more" : "");
    show(
      this.#notices,
      failure && note("bad", failure.message),
      offline.length > 0 && note("warn", `Partitions left out, as no leader answers: ${names}.`),
    );
  }
}

function wholeNumber(text) {
  const number = Number(text || Number.NaN);
  return Number.isInteger(number) && number >= 0 ? number : null;
}
