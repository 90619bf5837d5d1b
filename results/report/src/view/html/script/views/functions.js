// The native functions behind the selection, and the source, callers and callees of one of them.

import { byFunction, byNode, callCounts, neighbours, unexplained } from "page/data/calls.js";
import { describe, placeOf, sourceOf, titleOf } from "page/data/names.js";
import { mainOwners, ownersOfSymbol } from "page/data/owners.js";
import { isDiff, page, profileOf } from "page/data/result.js";
import { doubts, grandTotal } from "page/data/sums.js";
import { choose, set, state } from "page/state.js";
import { drawListing } from "page/views/listing.js";
import {
  amountColumn,
  changeColumn,
  diffColumns,
  idsWhere,
  optional,
  shareColumn,
} from "page/widgets/columns.js";
import { button, byId, element, fill } from "page/widgets/dom.js";
import { printable, quantity } from "page/widgets/format.js";
import { List } from "page/widgets/list.js";

/** @import { Profile } from "page/data/profile.js" */

const ESTIMATES =
  "Self and calls are counted. Totals, and what ran under which caller, are estimates from a sample of the stacks.";

const toggle = (/** @type {number} */ id) =>
  choose({ symbol: state.choice.symbol === id ? -1 : id });
const follow = (/** @type {number} */ symbol) => choose({ symbol });
const functions = new List(byId("functions"), "Native functions", "function", toggle);
const owners = new List(byId("owners"), "Runs under", "function", follow, false);
const callers = new List(byId("callers"), "Called by", "caller", follow, false);
const callees = new List(byId("callees"), "Calls", "callee", follow, false);

/**
 * @param {Profile} profile
 * @returns {Pick<Listing, "name" | "wholeName" | "aside" | "marks">}
 */
const naming = ({ functions }) => ({
  name: (id) => printable(functions[id].short),
  wholeName: (id) => `${printable(functions[id].name)}\n${sourceOf(functions[id])}`.trim(),
  aside: (id) => placeOf(functions[id]),
  marks: (id) => (functions[id].inlined ? ["inlined"] : []),
});

/**
 * The exact number of calls, or its change.
 * @param {Series | undefined} calls
 * @param {Metric} metric
 */
function callColumns(calls, metric) {
  if (!calls) return [];
  const counts = calls[0].map((count) => count || Number.NaN);
  return [isDiff ? changeColumn("calls", calls, metric) : amountColumn("calls", counts, metric)];
}

/**
 * What some stacks are of. They hold the nested actions, which the sum of the rows may not.
 * @param {Profile} profile
 * @param {Choice} choice
 */
export function describeStacks(profile, choice) {
  const rows = { ...choice, symbol: -1 };
  const sums = grandTotal(rows);
  const hasNested = byNode(profile, rows).some((nodes, side) => nodes[0] > (sums[side] || 0));
  const doubt = doubts(rows, "action");
  const isInDoubt = page.actions.some((_, id) => doubt(id));
  const unknown = unexplained(profile, rows);
  const caveat =
    (unknown > 0 ? `; ${quantity(unknown, choice.metric)} more are not known by function` : "") +
    (isInDoubt ? "; some of it is partial or inflated" : "");
  return `${describe(choice)}${hasNested ? ", with the actions inside" : ""}${caveat}`;
}

/**
 * @param {Profile} profile
 * @param {Choice} choice
 * @param {{self: Series, total: Series}} sums
 * @returns {Listing}
 */
function ranking(profile, choice, { self, total }) {
  const { metric } = choice;
  const main = mainOwners(profile, choice);
  const calls = callColumns(callCounts(profile, choice)?.all, metric).map(optional);
  const common = {
    ...naming(profile),
    aside: (/** @type {number} */ id) =>
      main[id] < 0
        ? placeOf(profile.functions[id])
        : `under ${printable(profile.functions[main[id]].short)}`,
    ids: idsWhere(total, (amount) => amount > 0),
    picked: state.choice.symbol,
  };
  const subject = describeStacks(profile, choice);
  if (isDiff) {
    const { columns, lead } = diffColumns(self, metric);
    if (profile.hasCallers) columns.push(optional(changeColumn("total change", total, metric)));
    columns.push(...calls);
    return { ...common, columns, lead, caption: `Self ${titleOf(metric)} of ${subject}` };
  }
  const whole = byNode(profile, choice)[0][0];
  const lead = amountColumn("self", self[0], metric);
  const columns = [shareColumn(self[0], whole), lead];
  if (profile.hasCallers) columns.push(amountColumn("total", total[0], metric), ...calls);
  return { ...common, columns, lead, caption: `100% = ${quantity(whole, metric)}, for ${subject}` };
}

/**
 * @param {Profile} profile
 * @param {Choice} choice
 * @param {Series} total
 */
function drawSymbol(profile, choice, total) {
  const { metric, symbol: id } = choice;
  const symbol = profile.functions[id];
  const facts = [
    ["source", sourceOf(symbol) || "not known without debug information"],
    ["binary", printable(symbol.binary)],
    ["name", symbol.name === symbol.short ? "" : printable(symbol.name)],
  ];
  fill(
    byId("symbol-facts"),
    element("h2", { tabindex: -1, "data-home": "" }, element("code", {}, printable(symbol.short))),
    element(
      "dl",
      {},
      ...facts.flatMap(([term, text]) =>
        text ? [element("dt", {}, term), element("dd", {}, text)] : [],
      ),
    ),
    !profile.hasCallers &&
      element(
        "p",
        { class: "faint" },
        `These ${titleOf(metric)} were stored without their callers. A new run keeps them.`,
      ),
  );
  byId("neighbours").hidden = !profile.hasCallers;
  if (!profile.hasCallers) return;
  const around = neighbours(profile, choice);
  const calls = callCounts(profile, choice);
  const under = symbol.role === "own" ? [] : ownersOfSymbol(profile, choice).series;
  byId("owners").hidden = !under.some((side) => side.some((amount) => amount > 0));
  for (const [list, series, counts] of /** @type {const} */ ([
    [owners, under, undefined],
    [callers, around.callers, calls?.callers],
    [callees, around.callees, calls?.callees],
  ])) {
    if (series.length === 0) continue;
    const whole = total[0][id];
    const lead = isDiff
      ? changeColumn("change", series, metric)
      : amountColumn(titleOf(metric), series[0], metric);
    list.show({
      ...naming(profile),
      ids: [...new Set([series, counts ?? series].flatMap((of) => idsWhere(of, (at) => at > 0)))],
      picked: -1,
      lead,
      columns: [
        isDiff ? amountColumn("new", series[1], metric) : shareColumn(series[0], whole),
        lead,
        ...callColumns(counts, metric).map(optional),
      ],
      caption: isDiff ? "" : `100% = ${quantity(whole, metric)} in this function`,
    });
  }
}

/** Another metric's functions would pass for this one's, so they are offered and not shown. */
function drawAbsence() {
  const native = page.metrics.filter((metric) => profileOf(metric));
  const offers = native.map((metric) =>
    button(
      `to ${metric.name}`,
      { class: "action" },
      () => choose({ metric }),
      `Switch to ${titleOf(metric)}`,
    ),
  );
  const reveal = () => {
    set("rerun.to", "sample");
    byId("rerun")
      .querySelector(/** @type {"button"} */ (".command button"))
      ?.focus();
  };
  const text =
    offers.length > 0
      ? `They were not recorded for ${titleOf(state.choice.metric)}.`
      : `To see the code behind these numbers, run ${isDiff ? "both sides " : ""}with --flamegraph or --instructions.`;
  if (offers.length === 0)
    offers.push(button("to command", { class: "action" }, reveal, "Show the command"));
  fill(
    byId("no-functions"),
    element("h2", {}, "Native functions"),
    element("p", { class: "faint" }, text),
    ...offers,
  );
}

export function drawFunctions() {
  const profile = profileOf(state.choice.metric);
  byId("code").hidden = !profile;
  byId("no-functions").hidden = Boolean(profile);
  fill(
    byId("symbol-notes"),
    profile?.isEstimated && element("li", {}, ESTIMATES),
    ...(profile?.notes ?? []).map((note) =>
      element(
        "li",
        {},
        (/^[\d.]+% of /.test(note) ? "In the whole result, " : "") + printable(note),
      ),
    ),
  );
  if (!profile) drawListing(profile, state.choice);
  if (!profile) return drawAbsence();
  const choice = { ...state.choice, symbol: -1 };
  const sums = byFunction(profile, choice);
  functions.show(ranking(profile, choice, sums));
  // Until one is picked, the first function stands in.
  const symbol = state.choice.symbol >= 0 ? state.choice.symbol : functions.ids[0];
  byId("symbol").classList.toggle("vacant", symbol === undefined);
  if (symbol !== undefined) drawSymbol(profile, { ...choice, symbol }, sums.total);
  drawListing(profile, { ...choice, symbol });
}
