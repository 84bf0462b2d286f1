// Requests to the server, and what to say when they fail.

import { note, show } from "./dom.js";
import { query } from "./routes.js";

const TIMEOUT_MS = 20_000;

const ADVICE = new Map([
  [0, "The server does not answer."],
  [401, "You are not logged in. Reload the page to log in."],
  [403, "You do not have the right to see this."],
  [404, "Not found."],
  [503, "The server cannot answer this now."],
]);

export class Failure extends Error {
  /** The `status` is 0 if no answer came. */
  constructor(status, reason = "") {
    const advice = ADVICE.get(status) ?? "The request has failed.";
    super(status ? `${advice} (${status}: ${reason.trim().slice(0, 300)})` : advice);
    this.status = status;
  }
}

export async function get(route, parameters, signal) {
  // Not the document's own base: that keeps a password given in the address, which fetch refuses.
  const url = new URL(`api/${route}${query(parameters)}`, location.origin + location.pathname);
  try {
    const response = await fetch(url, {
      cache: "no-store",
      signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
    });
    if (!response.ok) throw new Failure(response.status, await response.text());
    return await response.json();
  } catch (error) {
    throw error instanceof Failure ? error : new Failure(0);
  }
}

/** Lets an error through unless it is the server's or the network's. */
export function expected(error) {
  if (error instanceof Failure) return error;
  throw error;
}

/**
 * Calls `step` again and again, with a pause between two calls, and never while the tab is hidden.
 * `report` gets the failure of each, or null. A refusal is final: asking again would only fill the
 * server's log, or bring the browser's login box back.
 */
export async function poll(signal, pauseMs, step, report) {
  while (!signal.aborted) {
    if (document.hidden) {
      await new Promise((wake) => {
        document.addEventListener("visibilitychange", wake, { once: true });
      });
      continue;
    }
    const failure = await step().then(() => null, expected);
    if (signal.aborted) return;
    report(failure);
    if (isRefusal(failure)) return;
    await new Promise((wake) => setTimeout(wake, pauseMs));
  }
}

export function isRefusal(failure) {
  return failure?.status === 401 || failure?.status === 403;
}

/** A `report` for `poll` that says in `notices` what is wrong, and greys the outdated `content`. */
export function reportTo(notices, content) {
  let answered = null;
  return (failure) => {
    if (!failure) answered = new Date();
    else if (!answered) show(content);
    content.classList.toggle("stale", Boolean(failure));
    const age = answered ? ` What you see is from ${answered.toLocaleTimeString()}.` : "";
    const retry = isRefusal(failure) ? "" : " Trying again.";
    show(notices, failure && note("bad", failure.message + age + retry));
  };
}
