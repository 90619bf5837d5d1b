// The native functions behind the selection, and the source, callers and callees of one of them.

import { byFunction, byNode, neighbours, unexplained } from "page/data/calls.js";
import { describe, placeOf, sourceOf, titleOf } from "page/data/names.js";
import { isDiff, page, profileOf } from "page/data/result.js";
import { doubts, grandTotal } from "page/data/sums.js";
import { choose, set, state } from "page/state.js";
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

const toggle = (/** @type {number} */ id) =>
  choose({ symbol: state.choice.symbol === id ? -1 : id });
const follow = (/** @type {number} */ symbol) => choose({ symbol });
const functions = new List(byId("functions"), "Native functions", "function", toggle);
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
  const common = {
    ...naming(profile),
    ids: idsWhere(total, (amount) => amount > 0),
    picked: state.choice.symbol,
  };
  const subject = describeStacks(profile, choice);
  if (isDiff) {
    const { columns, lead } = diffColumns(self, metric);
    if (profile.hasCallers) columns.push(optional(changeColumn("total change", total, metric)));
    return { ...common, columns, lead, caption: `Self ${titleOf(metric)} of ${subject}` };
  }
  const whole = byNode(profile, choice)[0][0];
  const lead = amountColumn("self", self[0], metric);
  const columns = [shareColumn(self[0], whole), lead];
  if (profile.hasCallers) columns.push(amountColumn("total", total[0], metric));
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
        `Counts of ${titleOf(metric)} have no callers. --flamegraph samples those.`,
      ),
  );
  byId("neighbours").hidden = !profile.hasCallers;
  if (!profile.hasCallers) return;
  const around = neighbours(profile, choice);
  for (const [list, series] of /** @type {const} */ ([
    [callers, around.callers],
    [callees, around.callees],
  ])) {
    const whole = total[0][id];
    const lead = isDiff
      ? changeColumn("change", series, metric)
      : amountColumn(titleOf(metric), series[0], metric);
    list.show({
      ...naming(profile),
      ids: idsWhere(series, (amount) => amount > 0),
      picked: -1,
      lead,
      columns: [
        isDiff ? amountColumn("new", series[1], metric) : shareColumn(series[0], whole),
        lead,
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
    ...(profile?.notes ?? []).map((note) => element("li", {}, printable(note))),
  );
  if (!profile) return drawAbsence();
  const choice = { ...state.choice, symbol: -1 };
  const sums = byFunction(profile, choice);
  functions.show(ranking(profile, choice, sums));
  // Until one is picked, the first function stands in.
  const symbol = state.choice.symbol >= 0 ? state.choice.symbol : functions.ids[0];
  byId("symbol").classList.toggle("vacant", symbol === undefined);
  if (symbol !== undefined) drawSymbol(profile, { ...choice, symbol }, sums.total);
}
