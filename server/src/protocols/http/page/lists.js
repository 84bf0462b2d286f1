// The views that are tables: topics, a topic's partitions, groups and queues.

import { get, poll, reportTo } from "./api.js";
import { badge, element, empty, field, heading, muted, note, show, table } from "./dom.js";
import { bytes, count, plural, UNKNOWN } from "./format.js";
import { link, remember } from "./routes.js";

const PAUSE_MS = 3000;
const TYPING_MS = 200;
const PARTITIONS_PER_PAGE = 1000;

export const topics = filtered("topics", "Topics", ({ topics }, none) => {
  if (!topics.length) return none("topics");
  const columns = [
    ["Topic", (it) => [topicLink(it.name), it.internal && muted(" internal")], "name"],
    ["Health", topicHealth],
    ["Partitions", (it) => count(it.partitions), "number"],
    ["Replicas", (it) => count(it.replicas), "number"],
    ["Records", (it) => count(it.records), "number"],
    ["Size", (it) => bytes(it.bytes), "number"],
    ["Messages", (it) => browseLink({ topic: it.name }), "number"],
  ];
  const ordered = topics.toSorted((one, other) => one.internal - other.internal);
  return table("Topics", columns, ordered);
});

export const groups = filtered("groups", "Groups", ({ groups }, none) => {
  if (!groups.length) return none("groups");
  const columns = [
    ["Group", ifFirst((it) => it.name), "name"],
    ["Topic", ({ topic }) => (topic ? topicLink(topic.name) : UNKNOWN), "name"],
    ["Lag", ({ topic }) => count(topic?.lag ?? null), "number"],
    ["Members", ifFirst((it) => count(it.members)), "number"],
    ["State", ifFirst((it) => badge(groupTone(it.state), it.state))],
    ["Protocol", ifFirst((it) => it.type)],
  ];
  return table("Groups", columns, rowPerTopic(groups));
});

export const queues = filtered("queues", "Queues", ({ queues, amqp, pending }, none) => {
  const columns = [
    ["Queue", ifFirst((it) => it.name), "name"],
    ["Topic", ({ topic }) => (topic ? topicLink(topic.name) : UNKNOWN), "name"],
    ["Depth", ({ topic }) => count(topic?.depth ?? null), "number"],
    ["Open", ({ topic }) => count(topic?.open ?? null), "number"],
    ["Workers", ifFirst((it) => count(it.workers)), "number"],
  ];
  const named = [
    ["Queue", (it) => it.name, "name"],
    ["Virtual host", (it) => it.vhost, "name"],
    ["Topic", (it) => (it.topic ? topicLink(it.topic) : muted("in memory")), "name"],
    ["Node", (it) => it.node ?? badge("bad", "unavailable")],
    ["Ready", (it) => count(it.ready), "number"],
    ["Unacked", (it) => count(it.unacked), "number"],
    ["Consumers", (it) => count(it.consumers), "number"],
  ];
  const delayed = [
    ["Topic", (it) => topicLink(it.topic), "name"],
    ["Pending", (it) => count(it.count), "number"],
  ];
  return [
    queues.length + amqp.length === 0 && none("queues"),
    queues.length > 0 && table("Queues", columns, rowPerTopic(queues)),
    amqp.length > 0 && [heading("h2", "AMQP queues"), table("AMQP queues", named, amqp)],
    heading("h2", "Delayed messages"),
    pending.length ? table("Delayed messages", delayed, pending) : empty("None are pending."),
  ];
});

export function topic(container, { name = "", from: first }, signal) {
  const from = Math.max(Number.parseInt(first, 10) || 0, 0);
  const notices = element("div", { role: "alert" });
  const content = element("div", {}, empty("Loading…"));
  const browse = element("a", { href: link("messages", { topic: name }) }, "Browse messages");
  container.append(heading("h1", name, browse), notices, content);

  const columns = [
    ["Partition", (it) => it.index],
    ["Health", partitionHealth],
    ["Leader", (it) => it.leader ?? UNKNOWN],
    ["Replicas", (it) => it.replicas.join(", ")],
    ["In sync", (it) => it.in_sync.join(", ") || UNKNOWN],
    ["Start", (it) => count(it.start), "number"],
    ["End", (it) => count(it.end), "number"],
    ["Size", (it) => bytes(it.bytes), "number"],
    ["Messages", (it) => browseLink({ topic: name, partition: it.index }), "number"],
  ];
  const page = (text, from) => element("a", { href: link("topic", { name, from }) }, text);

  async function step() {
    const answer = await get("topic", { name, from }, signal);
    const pages = [
      muted(plural(answer.count, "partition")),
      from > 0 && page("Previous", Math.max(from - PARTITIONS_PER_PAGE, 0)),
      answer.more && page("Next", from + answer.partitions.length),
    ];
    const rows = table("Partitions", columns, answer.partitions);
    show(content, element("p", { class: "toolbar" }, pages), rows);
  }
  poll(signal, PAUSE_MS, step, reportTo(notices, content));
}

/** A view of `/api/ROUTE`, with a box for the beginning of the names. */
function filtered(route, title, render) {
  return (container, parameters, left) => {
    const box = element("input", { type: "search", name: "prefix", spellcheck: false });
    const notices = element("div", { role: "alert" });
    const content = element("div", {}, empty("Loading…"));
    container.append(heading("h1", title, field("Name begins with", box)), notices, content);
    box.value = parameters.prefix ?? "";

    const report = reportTo(notices, content);
    let retyped = new AbortController();
    let timer;

    function start() {
      if (left.aborted) return;
      retyped.abort();
      retyped = new AbortController();
      const signal = AbortSignal.any([left, retyped.signal]);
      const prefix = box.value;
      const none = (what) =>
        empty(`There are no ${what}${prefix && " of such a name"} that you may see.`);
      remember("replaceState", route, { prefix });

      async function step() {
        const answer = await get(route, { prefix }, signal);
        show(content, caveats(answer), render(answer, none));
      }
      poll(signal, PAUSE_MS, step, report);
    }

    box.addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(start, TYPING_MS);
    });
    start();
  };
}

function caveats({ more, complete }) {
  return [
    more && note("plain", "There are more than are shown. Type the beginning of a name."),
    complete === false && note("warn", "A node did not answer, so something may be missing."),
  ];
}

/** One row for each topic of a group or a queue, and one for a group that has none. */
function rowPerTopic(owners) {
  return owners.flatMap((owner) =>
    (owner.topics.length ? owner.topics : [null]).map((topic, index) => ({ owner, topic, index })),
  );
}

function ifFirst(cell) {
  return ({ owner, index }) => index === 0 && cell(owner);
}

function groupTone(state) {
  return { stable: "good", empty: "plain", dead: "plain" }[state.toLowerCase()] ?? "warn";
}

function topicHealth({ offline, under_replicated }) {
  if (offline) return badge("bad", `${count(offline)} offline`);
  if (under_replicated) return badge("warn", `${count(under_replicated)} under-replicated`);
  return badge("good", "healthy");
}

function partitionHealth({ leader, replicas, in_sync }) {
  if (leader === null) return badge("bad", "offline");
  if (in_sync.length < replicas.length) return badge("warn", "under-replicated");
  return badge("good", "healthy");
}

function topicLink(name) {
  return element("a", { href: link("topic", { name }) }, name);
}

function browseLink(parameters) {
  return element("a", { href: link("messages", parameters) }, "Browse");
}
