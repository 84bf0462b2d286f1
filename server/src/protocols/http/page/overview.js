// The cluster's health, and the charts of the node that serves the page.

import { get, poll, reportTo } from "./api.js";
import { chart } from "./chart.js";
import { badge, element, empty, heading, muted, note, show, table } from "./dom.js";
import { byteRate, bytes, count, percent, plural, rate, seconds, UNKNOWN } from "./format.js";
import { History } from "./history.js";
import { link } from "./routes.js";

const PAUSE_MS = 1000;

const STATE_TONES = { up: "good", stopping: "warn", down: "bad" };

// It outlasts the view, so that a look at another does not clear the charts.
const history = new History();

export function overview(container, _parameters, signal) {
  const notices = element("div", { role: "alert" });
  const content = element("div", {}, empty("Loading…"));
  container.append(notices, content);
  const report = reportTo(notices, content);

  async function step() {
    const sample = await get("overview", {}, signal);
    history.add(sample);
    show(content, cluster(sample), node(sample));
  }

  poll(signal, PAUSE_MS, step, (failure) => {
    if (failure) history.interrupt();
    if (failure?.status !== 403) return report(failure);
    report(null);
    show(content, heading("h1", "Overview"), refusal());
  });
}

function refusal() {
  return note(
    "plain",
    "The overview needs the right to describe the cluster, which you do not have. You can still see ",
    element("a", { href: link("topics") }, "your topics"),
    ", their messages, and your groups and queues.",
  );
}

function cluster({ cluster_id, version, controller, nodes, node, partitions }) {
  const up = nodes.filter(({ state }) => state === "up").length;
  const trouble = (label, number, tone) => tile(label, count(number), number ? tone : "plain");
  const roles = (each) => [
    each.id === controller ? "controller" : each.votes ? "voter" : "observer",
    each.draining && ", draining",
  ];
  return [
    heading("h1", "Overview", muted(`Cluster ${cluster_id} · version ${version}`)),
    controller === null && note("bad", "This node knows of no controller."),
    element(
      "dl",
      { class: "tiles" },
      tile("Nodes up", `${up} of ${nodes.length}`, up < nodes.length ? "bad" : "plain"),
      tile("Partitions", count(partitions.total), "plain"),
      trouble("Offline", partitions.offline, "bad"),
      trouble("Under-replicated", partitions.under_replicated, "warn"),
      trouble("Below minimum in sync", partitions.under_min_in_sync, "bad"),
    ),
    table(
      "Nodes",
      [
        ["Node", ({ id }) => [id, id === node && muted(" (this one)")]],
        ["State", ({ state }) => badge(STATE_TONES[state], state)],
        ["Address", ({ address }) => address ?? UNKNOWN],
        ["Rack", ({ rack }) => rack ?? UNKNOWN],
        ["Role", roles],
        ["Replicas", ({ replicas }) => count(replicas), "number"],
        ["Leads", ({ leaders }) => count(leaders), "number"],
      ],
      nodes,
    ),
  ];
}

function tile(label, value, tone) {
  const parts = [element("dt", {}, label), element("dd", {}, value)];
  return element("div", { class: `card ${tone}` }, parts);
}

function node({ node, connections, cpu_seconds, disk }) {
  const cores = cpu_seconds.map((_, index) => `Core ${index}`);
  const latency = { names: ["p50", "p99"], format: seconds, least: 0.001 };
  const traffic = { format: byteRate, least: 1024, isBytes: true };
  const space = { format: bytes, least: 1024, isBytes: true, hasLimit: true };
  const charts = [
    { key: "throughput", title: "Throughput", names: ["In", "Out"], ...traffic },
    { key: "records", title: "Records", names: ["In"], format: rate, least: 4 },
    { key: "produce", title: "Produce latency", ...latency },
    { key: "commit", title: "Commit latency", ...latency },
    { key: "requests", title: "Requests", names: ["Answered"], format: rate, least: 4 },
    { key: "cores", title: "Load per core", names: cores, format: percent, least: 0.2 },
    { key: "memory", title: "Memory", names: ["Resident", "Budget"], ...space },
    { key: "disk", title: "Disk", names: ["Used", "Size"], ...space },
  ];
  const facts = [plural(connections, "connection"), disk && ` · ${bytes(disk.free)} free on disk`];
  const { reset, points } = history;
  const when = reset && new Date(reset.time).toLocaleTimeString();
  return [
    heading("h2", `Node ${node}`, muted(facts)),
    reset && note("warn", `${reset.reason} before ${when}, so the counters began again.`),
    element(
      "div",
      { class: "charts" },
      charts.map((each) => chart(each, points)),
    ),
  ];
}
