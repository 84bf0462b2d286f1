// Numbers as people read them.

export const UNKNOWN = "–";

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

const whole = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

const orUnknown = (format) => (value) => (value === null ? UNKNOWN : format(value));

export const count = orUnknown((value) => whole.format(value));
export const rate = orUnknown((value) => `${compact.format(value)}/s`);
export const percent = orUnknown((share) => `${rounded.format(Math.round(share * 1000) / 10)}%`);
export const byteRate = orUnknown((value) => `${bytes(value)}/s`);

export const bytes = orUnknown((value) => {
  const power = bytePower(value);
  const scaled = value / 1024 ** power;
  return `${scaled >= 100 ? Math.round(scaled) : rounded.format(scaled)} ${BYTE_UNITS[power]}`;
});

export const seconds = orUnknown((value) => {
  if (value >= 1) return `${rounded.format(value)} s`;
  return `${rounded.format(value * 1000)} ms`;
});

/** The power of 1,024 that is the unit for so many bytes. */
export function bytePower(value) {
  return Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), BYTE_UNITS.length - 1);
}

export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** In UTC. A producer can give a record any number as its time, or -1 for none. */
export function timestamp(milliseconds) {
  if (milliseconds === -1) return UNKNOWN;
  const text = new Date(milliseconds).toJSON();
  return text ? text.replace("T", " ").replace("Z", "") : String(milliseconds);
}
