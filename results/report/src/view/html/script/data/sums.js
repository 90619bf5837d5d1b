// Adds up the selected rows by action, unit or file.

import { Cache } from "page/data/cache.js";
import { counts, page, profileOf, sides } from "page/data/result.js";
import { keyOf, selectedRows, selectedStacks } from "page/data/selection.js";

/** @type {Cache<Series>} */
const cache = new Cache(256);
const isProcess = page.actions.map(({ kind }) => kind === "process");

/** @typedef {"sum" | "max" | "or"} Merge */

/**
 * @param {Int32Array} rows
 * @param {Int32Array} groups
 * @param {Float64Array} values
 * @param {number} count
 * @param {Merge} merge
 */
function fold(rows, groups, values, count, merge) {
  const sums = new Float64Array(count).fill(Number.NaN);
  const [isSum, isMax] = [merge === "sum", merge === "max"];
  for (let at = 0; at < rows.length && rows[at] < values.length; at++) {
    const value = values[rows[at]];
    if (Number.isNaN(value)) continue;
    const group = groups[rows[at]];
    const sum = sums[group];
    if (Number.isNaN(sum)) sums[group] = value;
    else sums[group] = isSum ? sum + value : isMax ? Math.max(sum, value) : sum | value;
  }
  return sums;
}

/**
 * @param {Choice} choice
 * @param {Facet} facet
 * @param {number} column
 * @param {Merge} merge
 */
function folded(choice, facet, column, merge) {
  return cache.get([facet, column, ...keyOf(choice)], () =>
    selectedRows(choice).map((rows, side) =>
      fold(rows, sides[side][facet], sides[side].columns[column], counts[facet], merge),
    ),
  );
}

/** @param {Metric} metric */
const mergeOf = (metric) => (metric.isPeak ? "max" : "sum");

/**
 * A process's amount already holds those of the actions inside it.
 * @param {Choice} choice
 * @param {Metric} metric
 */
function filesOnce(choice, metric) {
  return cache.get(["files once", metric.own, ...keyOf(choice)], () =>
    selectedRows(choice).map((rows, side) => {
      const { action, file, columns } = sides[side];
      const processes = rows.filter((row) => isProcess[action[row]]);
      const outer = fold(processes, file, columns[metric.own], counts.file, "sum");
      const all = folded(choice, "file", metric.own, "sum")[side];
      return outer.map((amount, at) => (Number.isNaN(amount) ? all[at] : amount));
    }),
  );
}

/**
 * What was spent in the picked native function and in those that it calls.
 * @param {Choice} choice
 * @param {Facet} facet
 */
function inSymbol(choice, facet) {
  const profile = profileOf(choice.metric);
  if (!profile) return [];
  return selectedStacks(profile, choice).map((selected, side) => {
    const stacks = profile.sides[side];
    const sums = new Float64Array(counts[facet]);
    for (const stack of selected) {
      const actionNode = profile.actionNode[stacks.node[stack]];
      if (facet !== "action") sums[stacks[facet][stack]] += stacks.value[stack];
      else if (actionNode) sums[~profile.label[actionNode]] += stacks.value[stack];
    }
    return sums;
  });
}

/**
 * Amounts that add up, wherever the metric allows it. With a native function picked, only the
 * chosen metric can be asked for.
 * @param {Choice} choice
 * @param {Facet} facet
 * @returns {Series}
 */
export function own(choice, facet, metric = choice.metric) {
  if (choice.symbol >= 0) return inSymbol(choice, facet);
  if (facet === "file" && metric.overlaps) return filesOnce(choice, metric);
  return folded(choice, facet, metric.own, mergeOf(metric));
}

/**
 * Amounts with the nested actions.
 * @param {Choice} choice
 * @param {Facet} facet
 */
export function total(choice, facet, metric = choice.metric) {
  return folded(choice, facet, metric.total, mergeOf(metric));
}

/**
 * The bits of the doubts about the amounts, on any side.
 * @param {Choice} choice
 * @param {Facet} facet
 */
export function doubts(choice, facet, metric = choice.metric) {
  const series = folded(choice, facet, metric.doubts, "or");
  return (/** @type {number} */ id) => series.reduce((bits, side) => bits | side[id], 0);
}

/**
 * @param {Float64Array} amounts
 * @param {Metric} metric
 */
export function sumOf(amounts, metric) {
  const measured = amounts.filter((amount) => !Number.isNaN(amount));
  if (measured.length === 0) return Number.NaN;
  return measured.reduce((a, b) => (metric.isPeak ? Math.max(a, b) : a + b));
}

/**
 * The whole selection's amount on each side.
 * @param {Choice} choice
 */
export function grandTotal(choice, metric = choice.metric) {
  return own(choice, metric.overlaps ? "file" : "action", metric).map((side) =>
    sumOf(side, metric),
  );
}
