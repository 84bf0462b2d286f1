// Reads a topic's messages, one request at a time: by the page, on the tail, or by key.

import { Failure, get } from "./api.js";

export const PAGE_ROWS = 50;
export const ROWS_MAX = 200;

// The most messages that the server gives at once.
const LIMIT = 100;
// How long one page looks for messages among offsets that have none, in each partition.
const REQUESTS_MAX = 40;

export class Reader {
  /** Those that have a leader, as `/api/topic` gives them. */
  partitions = [];
  /** The numbers of the others. */
  offline = [];
  /** For each partition, the offsets of the present page: from `low`, and below `high`. */
  #shown = new Map();
  #topic;
  #only;

  /** `only` is a partition's number, or null for all. */
  constructor(topic, only) {
    this.#topic = topic;
    this.#only = only;
  }

  async refresh(signal) {
    const all = [];
    for (let more = true; more; ) {
      const from = this.#only ?? all.length;
      const answer = await get("topic", { name: this.#topic, from }, signal);
      all.push(...answer.partitions);
      more = answer.more && this.#only === null;
    }
    const chosen = all.filter(({ index }) => index === (this.#only ?? index));
    if (!chosen.length) throw new Failure(404, `the topic has no partition ${this.#only}`);
    this.partitions = chosen.filter(({ end }) => end !== null);
    this.offline = chosen.filter(({ end }) => end === null).map(({ index }) => index);
    for (const { index, end } of this.partitions) {
      // The topic has been deleted and made again.
      if (this.#shown.get(index)?.high > end) this.#shown.set(index, { low: end, high: end });
    }
  }

  /** Makes `older` begin with the message at `offset`, or with the newest if that is null. */
  seek(offset) {
    for (const { index, start, end } of this.partitions) {
      const place = offset === null ? end : Math.min(Math.max(offset + 1, start), end);
      this.#shown.set(index, { low: place, high: place });
    }
  }

  get hasOlder() {
    return this.partitions.some((it) => this.#range(it).low > it.start);
  }

  get hasNewer() {
    return this.partitions.some((it) => this.#range(it).high < it.end);
  }

  /** This and `newer` give a page, newest first. `progress` is told the share that is done. */
  async older(signal, progress) {
    const read = (it) => this.#readBack(it, this.#range(it).low, signal);
    const { page, edges } = await this.#gather(read, isLater, progress);
    for (const [partition, { began, reached, omitted }] of edges) {
      const low = omitted ? omitted.offset + 1 : reached;
      this.#shown.set(partition.index, { low, high: began });
    }
    return page;
  }

  async newer(signal, progress) {
    const read = (it) => this.#readOn(it, this.#range(it).high, signal);
    const { page, edges } = await this.#gather(read, (a, b) => !isLater(a, b), progress);
    for (const [partition, { began, reached, omitted }] of edges) {
      const high = omitted ? omitted.offset : reached;
      this.#shown.set(partition.index, { low: began, high });
    }
    return page.reverse();
  }

  /**
   * Gives `found` what has arrived in each partition since the last page or call, newest first, and
   * how many offsets were passed over because more came than can be shown.
   */
  async tail(signal, found) {
    for (const partition of this.partitions) {
      const { high } = this.#range(partition);
      if (high >= partition.end) continue;
      const from = Math.max(high, partition.end - LIMIT);
      const { messages, next } = await this.#read(partition, { from, limit: LIMIT }, signal);
      // At a transaction that is still open, `next` can be before `from`.
      if (next <= high) continue;
      this.#shown.set(partition.index, { low: high, high: next });
      found(messages.reverse(), Math.min(from, next) - high);
    }
  }

  /** Looks from `offset` to the present ends. Gives `found` matches, and the share that is done. */
  async search(key, offset, signal, found) {
    const first = ({ start, end }) => Math.min(Math.max(start, offset ?? 0), end);
    const total = this.partitions.reduce((sum, it) => sum + it.end - first(it), 0);
    let done = 0;
    for (const partition of this.partitions) {
      for (let from = first(partition); from < partition.end; ) {
        const { messages, next } = await this.#read(partition, { from, key, limit: LIMIT }, signal);
        // It gets no further at a transaction that is still open.
        const reached = next > from ? Math.min(next, partition.end) : partition.end;
        done += reached - from;
        from = reached;
        found(messages.reverse(), done / total);
      }
    }
  }

  /** One that was offline until now begins at its end. Retention may have passed the others. */
  #range({ index, start, end }) {
    if (!this.#shown.has(index)) this.#shown.set(index, { low: end, high: end });
    const { low, high } = this.#shown.get(index);
    return { low: Math.max(low, start), high: Math.max(high, start) };
  }

  /** The first page of what `read` gives for all partitions, and where each one's part of it ends. */
  async #gather(read, precedes, progress) {
    let page = [];
    const edges = new Map();
    const byIndex = new Map(this.partitions.map((it) => [it.index, it]));
    for (const partition of this.partitions) {
      const { messages, began, reached } = await read(partition);
      edges.set(partition, { began, reached, omitted: null });
      page = merge(page, messages, precedes);
      for (const message of page.splice(PAGE_ROWS).reverse()) {
        edges.get(byIndex.get(message.partition)).omitted = message;
      }
      progress(edges.size / this.partitions.length);
    }
    return { page, edges };
  }

  async #readOn(partition, from, signal) {
    const messages = [];
    let reached = from;
    for (let tries = 0; tries < REQUESTS_MAX; tries++) {
      if (reached >= partition.end || messages.length >= PAGE_ROWS) break;
      const answer = await this.#read(partition, { from: reached, limit: PAGE_ROWS }, signal);
      if (answer.next <= reached) break;
      messages.push(...answer.messages);
      reached = answer.next;
    }
    return { messages, began: from, reached };
  }

  /**
   * The server reads only forwards, and compaction, delays and transactions leave offsets without a
   * message. So the step back grows while it finds little, and shrinks if one answer cannot span it.
   */
  async #readBack(partition, before, signal) {
    const messages = [];
    let [began, reached] = [before, before];
    let step = PAGE_ROWS;
    for (let tries = 0; tries < REQUESTS_MAX; tries++) {
      if (reached <= partition.start || messages.length >= PAGE_ROWS) break;
      const from = Math.max(reached - step, partition.start);
      const limit = Math.min(reached - from, LIMIT);
      const answer = await this.#read(partition, { from, limit }, signal);
      if (answer.next > from && answer.next < Math.min(reached, answer.end)) {
        step = Math.ceil((reached - from) / 2);
        continue;
      }
      const found = answer.messages.filter(({ offset }) => offset < reached);
      messages.push(...found.reverse());
      // What a transaction holds back is left for a newer page.
      began = Math.min(began, answer.end);
      reached = Math.min(from, answer.end);
      if (found.length < step / 2) step *= 2;
    }
    return { messages, began, reached };
  }

  async #read({ index: partition }, parameters, signal) {
    const answer = await get("messages", { topic: this.#topic, partition, ...parameters }, signal);
    return { ...answer, messages: answer.messages.map((message) => ({ ...message, partition })) };
  }
}

export function isLater(one, other) {
  if (one.partition === other.partition) return one.offset > other.offset;
  if (one.timestamp !== other.timestamp) return one.timestamp > other.timestamp;
  return one.partition > other.partition;
}

/** Unlike a sort, this keeps each list's order, also where its timestamps go back and forth. */
export function merge(ones, others, precedes) {
  const merged = [];
  let taken = 0;
  for (const one of ones) {
    while (taken < others.length && precedes(others[taken], one)) merged.push(others[taken++]);
    merged.push(one);
  }
  return merged.concat(others.slice(taken));
}
