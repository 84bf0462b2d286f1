// Shows the view that the address names, and ends the requests of the one before.

import { element, note } from "./dom.js";
import { groups, queues, topic, topics } from "./lists.js";
import { messages } from "./messages.js";
import { overview } from "./overview.js";
import { currentRoute, link } from "./routes.js";

// A view is called with its container, the address's parameters, and a signal that it has been left.
const VIEWS = new Map([
  ["overview", { title: "Overview", open: overview }],
  ["topics", { title: "Topics", open: topics }],
  ["topic", { title: "Topic", open: topic, tab: "topics" }],
  ["groups", { title: "Groups", open: groups }],
  ["queues", { title: "Queues", open: queues }],
  ["messages", { title: "Messages", open: messages }],
]);
const UNKNOWN = {
  title: "Not found",
  open: (container) => container.append(note("warn", "This page has no such view.")),
};

const main = document.querySelector("main");
let leave = new AbortController();

function navigate() {
  leave.abort();
  leave = new AbortController();

  const { name, parameters } = currentRoute();
  const view = VIEWS.get(name) ?? UNKNOWN;
  document.title = `${view.title} · Corewood`;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.setAttribute("aria-current", tab.hash === link(view.tab ?? name) ? "page" : "false");
  }
  const container = element("div", { id: `${name}-view` });
  main.replaceChildren(container);
  view.open(container, parameters, leave.signal);
}

addEventListener("hashchange", () => {
  navigate();
  // The link that was followed may be gone, and the keyboard's place with it.
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
navigate();
