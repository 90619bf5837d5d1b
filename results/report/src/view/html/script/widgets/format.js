// Numbers and names as text. A quantity has one format, wherever it shows.

/**
 * Replaces what would not show, or would reorder the text around it.
 * @param {string} text
 */
export const printable = (text) =>
  text.replace(/[\p{Cc}\u200e\u200f\u2028-\u202e\u2066-\u2069\ufffe\uffff]/gu, "?");

export const UNMEASURED = "–";
export const count = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 }).format;

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * @param {number} size
 * @param {number} step
 * @param {string[]} units
 */
function scaled(size, step, units) {
  let at = 0;
  while (size >= step ** (at + 1) && at < units.length - 1) at++;
  return `${(size / step ** at).toFixed(at ? 2 : 0)} ${units[at]}`;
}

/**
 * @param {number} value
 * @param {Metric} metric
 */
export function amount(value, { measure }) {
  if (Number.isNaN(value)) return UNMEASURED;
  const [sign, size] = [value < 0 ? "−" : "", Math.abs(value)];
  if (measure === "time") return sign + scaled(size, 1000, ["ns", "µs", "ms", "s"]);
  if (measure === "bytes") return sign + scaled(size, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
  return sign + count(size);
}

/**
 * An amount that says what it is of.
 * @param {number} value
 * @param {Metric} metric
 */
export function quantity(value, metric) {
  const noun = printable(metric.name);
  return metric.measure === "count" ? `${amount(value, metric)} ${noun}` : amount(value, metric);
}

/**
 * @param {number} value
 * @param {Metric} metric
 */
export const change = (value, metric) => (value > 0 ? "+" : "") + amount(value, metric);

/**
 * Something is never rounded to nothing.
 * @param {number} part
 * @param {number} whole
 */
export function share(part, whole) {
  const percent = (100 * part) / whole;
  if (!Number.isFinite(percent)) return UNMEASURED;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1).replace("-", "−")}%`;
}

/** @param {number} ratio */
export function growth(ratio) {
  if (!Number.isFinite(ratio)) return UNMEASURED;
  const [sign, size] = [ratio > 0 ? "+" : ratio < 0 ? "−" : "", Math.abs(100 * ratio)];
  return size > 0 && size < 0.005 ? `${sign}<0.01%` : `${sign}${size.toFixed(2)}%`;
}

/** @param {number} increase */
export const toneOf = (increase) => (increase > 0 ? "bad" : increase < 0 ? "good" : "");
