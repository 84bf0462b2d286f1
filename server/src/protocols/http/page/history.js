// Turns a node's counters into rates and percentiles, and keeps those of the last minutes.

export const KEPT_MS = 300_000;

// Two samples further apart than this have a gap between them, as when the tab was hidden.
const GAP_MS = 10_000;

export class History {
  /** Each is a `time` and the figures for the moment before it. A gap has only the time. */
  points = [];
  /** The last time that the counters began again: `{time, reason}`. */
  reset = null;
  #last = null;
  #isInterrupted = false;

  interrupt() {
    this.#isInterrupted = true;
  }

  add(sample) {
    const last = this.#last;
    const time = sample.time_ms;
    const reason = last && whyReset(last, sample);
    if (reason) this.reset = { time, reason };
    if (this.reset?.time < time - KEPT_MS) this.reset = null;
    if (last?.node !== sample.node) this.points = [];

    const elapsed = time - last?.time_ms;
    const follows = !reason && !this.#isInterrupted && elapsed > 0 && elapsed <= GAP_MS;
    // The server's clock may also have been set back.
    this.points = this.points.filter((point) => point.time >= time - KEPT_MS && point.time < time);
    this.points.push({ time, ...(follows && between(last, sample, elapsed / 1000)) });
    this.#last = sample;
    this.#isInterrupted = false;
  }
}

function whyReset(before, after) {
  if (before.node !== after.node) return `Node ${after.node} took the place of node ${before.node}`;
  const [old, now] = [before, after].map(({ counters, cpu_seconds, latency }) =>
    [Object.values(counters), cpu_seconds, latency.produce, latency.commit].flat(),
  );
  const hasFallen = old.length !== now.length || now.some((value, index) => value < old[index]);
  return hasFallen ? `Node ${after.node} restarted` : null;
}

function between(before, after, seconds) {
  const rate = (name) => (after.counters[name] - before.counters[name]) / seconds;
  const growth = (old, now) => now.map((value, index) => value - old[index]);
  const percentiles = (name) => {
    const counts = growth(before.latency[name], after.latency[name]);
    return [0.5, 0.99].map((share) => percentile(after.latency.bounds, counts, share));
  };
  return {
    throughput: [rate("bytes_in"), rate("bytes_out")],
    records: [rate("records_in")],
    requests: [rate("requests")],
    produce: percentiles("produce"),
    commit: percentiles("commit"),
    cores: growth(before.cpu_seconds, after.cpu_seconds).map((used) => Math.min(used / seconds, 1)),
    memory: [after.memory.resident, after.memory.budget],
    disk: after.disk && [after.disk.total - after.disk.free, after.disk.total],
  };
}

/** As Prometheus estimates it: times are spread evenly in a bucket, and none is past the last bound. */
function percentile(bounds, counts, share) {
  let rank = share * counts.reduce((sum, count) => sum + count, 0);
  if (rank === 0) return null;
  for (const [index, upper] of bounds.entries()) {
    const lower = bounds[index - 1] ?? 0;
    if (rank <= counts[index]) return lower + ((upper - lower) * rank) / counts[index];
    rank -= counts[index];
  }
  return bounds.at(-1);
}
