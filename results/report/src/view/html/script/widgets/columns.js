// The columns of numbers that lists have.

import { amount, change, growth, share, toneOf } from "page/widgets/format.js";

/** @typedef {(id: number) => number} Doubts */

/**
 * Partial and inflated amounts get the signs that they have in a terminal.
 * @param {number} value
 * @param {Metric} metric
 * @param {number} doubts
 */
export function marked(value, metric, doubts) {
  const signs = (doubts & 1 ? "~" : "") + (doubts & 2 ? "^" : "");
  return (Number.isNaN(value) ? "" : signs) + amount(value, metric);
}

/**
 * @param {string} title
 * @param {Float64Array} values
 * @param {Metric} metric
 * @param {Doubts} doubts
 * @returns {Column}
 */
export function amountColumn(title, values, metric, doubts = () => 0) {
  return { title, value: (id) => values[id], text: (id) => marked(values[id], metric, doubts(id)) };
}

/**
 * @param {Float64Array} values
 * @param {number} whole
 * @returns {Column}
 */
export function shareColumn(values, whole) {
  return { title: "share", value: (id) => values[id], text: (id) => share(values[id], whole) };
}

/**
 * What did not run on one side cost nothing there. Numbers in doubt have no difference.
 * @param {number} base
 * @param {number} now
 */
export function increase(base, now, doubts = 0) {
  return doubts || (Number.isNaN(base) && Number.isNaN(now))
    ? Number.NaN
    : (now || 0) - (base || 0);
}

/**
 * It sorts what grew first and what shrank next, each by size, and what did not move last.
 * @param {string} title
 * @param {Series} series
 * @param {Metric} metric
 * @param {Doubts} doubts
 * @returns {Column}
 */
export function changeColumn(title, [base, now], metric, doubts = () => 0) {
  const of = (/** @type {number} */ id) => increase(base[id], now[id], doubts(id));
  return {
    title,
    value: (id) => Math.abs(of(id)),
    group: (id) => (of(id) > 0 ? 2 : of(id) < 0 ? 1 : 0),
    text: (id) => change(of(id), metric),
    tone: (id) => toneOf(of(id)),
  };
}

/**
 * @param {Series} series
 * @param {Metric} metric
 * @param {Doubts} doubts
 */
export function diffColumns(series, metric, doubts = () => 0) {
  const [base, now] = series;
  const lead = changeColumn("change", series, metric, doubts);
  const ratio = (/** @type {number} */ id) =>
    doubts(id) ? Number.NaN : (now[id] - base[id]) / Math.abs(base[id]);
  /** @type {Column[]} */
  const columns = [
    amountColumn("base", base, metric),
    amountColumn("new", now, metric),
    lead,
    { title: "% of base", value: ratio, text: (id) => growth(ratio(id)), tone: lead.tone },
  ];
  return { columns, lead };
}

/**
 * @param {Column} column
 * @returns {Column}
 */
export const optional = (column) => ({ ...column, isOptional: true });

/**
 * The indices at which some side's amount passes a test.
 * @param {Series} series
 * @param {(amount: number) => boolean} test
 */
export function idsWhere(series, test) {
  const [first, last] = [series[0], series[series.length - 1]];
  const ids = [];
  for (let id = 0; id < first.length; id++) if (test(first[id]) || test(last[id])) ids.push(id);
  return ids;
}
