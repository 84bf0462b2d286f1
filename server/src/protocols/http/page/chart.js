// A line chart. Its places are percentages, so it fits any width without being measured.

import { element, shape } from "./dom.js";
import { bytePower } from "./format.js";
import { KEPT_MS } from "./history.js";

const COLORS = 6;
const SPANS_MS = [30_000, 60_000, 120_000, KEPT_MS];

/**
 * Draws `point[key]`, which has a value for each of the `names`. The axis reaches at least `least`.
 * With `hasLimit`, the last series is the limit of the others.
 */
export function chart({ title, key, names, format, least, isBytes, hasLimit }, points) {
  const now = points.at(-1).time;
  const span = SPANS_MS.find((each) => each >= now - points[0].time) ?? KEPT_MS;
  const series = names.map((name, index) => ({
    name,
    color: hasLimit && index === names.length - 1 ? "limit" : `color-${index % COLORS}`,
    values: points.map((point) => point[key]?.[index] ?? null),
  }));
  const highest = Math.max(least, ...series.map(({ values }) => Math.max(...values)));
  const levels = ticks(highest, isBytes ? 1024 ** bytePower(highest) : 1);
  const x = (time) => 100 - (100 * (now - time)) / span;
  const y = (value) => 100 - (100 * value) / levels.at(-1);

  const valueAxis = levels.map((level) => [
    shape("line", { x1: 0, x2: "100%", y1: `${y(level)}%`, y2: `${y(level)}%` }),
    shape("text", { x: -6, y: `${y(level)}%`, dy: 4, "text-anchor": "end" }, format(level)),
  ]);
  const timeAxis = ["start", "middle", "end"].map((anchor, index) => {
    const place = { x: `${index * 50}%`, y: "100%", dy: 16, "text-anchor": anchor };
    return shape("text", place, ago(span * (1 - index / 2)));
  });
  const lines = series.map(({ color, values }) => {
    const steps = values.map((value, index) => {
      if (value === null) return "";
      const place = `${x(points[index].time).toFixed(2)} ${y(value).toFixed(2)}`;
      // A line of no length has round ends, so a point between two gaps shows as a dot.
      return (values[index - 1] ?? null) === null ? `M${place}h0` : `L${place}`;
    });
    return shape("path", { class: color, d: steps.join("") });
  });
  const legend = series.map(({ name, color, values }) =>
    element("li", { class: color }, `${name} `, element("b", {}, format(values.at(-1)))),
  );
  const plot = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, lines);
  return element(
    "figure",
    { class: "card chart", id: `${key}-chart` },
    element("figcaption", {}, element("h3", {}, title), element("ul", {}, legend)),
    shape("svg", { role: "img", "aria-label": `${title} over time` }, valueAxis, timeAxis, plot),
  );
}

/** Up to five round values, from zero to at least `highest`. */
function ticks(highest, unit) {
  const least = highest / unit / 4;
  const magnitude = 10 ** Math.floor(Math.log10(least));
  // In bytes, four steps of 256 end at the next unit.
  const isNearNextUnit = unit > 1 && least > 200;
  const round = [1, 2, 2.5, 5, 10].find((each) => each * magnitude >= least) * magnitude;
  const step = unit * (isNearNextUnit ? 256 : round);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (_, index) => index * step);
}

function ago(milliseconds) {
  if (milliseconds === 0) return "now";
  return milliseconds < 60_000 ? `−${milliseconds / 1000} s` : `−${milliseconds / 60_000} min`;
}
