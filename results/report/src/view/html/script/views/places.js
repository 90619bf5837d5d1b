// The lists of actions, units and files. Each shows the selection without its own pick, so that the
// picked row stays among the others and a click on another one moves the pick.

import { describe, nameOf, titleOf, wholeNameOf } from "page/data/names.js";
import {
  counter,
  counts,
  DOUBTS,
  hasSeveralFiles,
  isDiff,
  noiseIn,
  page,
  runs,
} from "page/data/result.js";
import { isEverything } from "page/data/selection.js";
import { doubts, grandTotal, own, total } from "page/data/sums.js";
import { choose, state } from "page/state.js";
import {
  amountColumn,
  changeColumn,
  diffColumns,
  idsWhere,
  optional,
  shareColumn,
} from "page/widgets/columns.js";
import { byId } from "page/widgets/dom.js";
import { quantity } from "page/widgets/format.js";
import { List } from "page/widgets/list.js";

const MOST_OTHER_METRICS = 5;
const TITLES = { action: "Actions", unit: "Units", file: "Files" };

/** @type {Facet[]} */
const facets = hasSeveralFiles ? ["action", "unit", "file"] : ["action", "unit"];
byId("files").hidden = !hasSeveralFiles;
byId("places").style.setProperty(
  "--rows",
  String(Math.max(counts.action, counts.unit, counts.file)),
);
const lists = facets.map((facet) => {
  const toggle = (/** @type {number} */ id) =>
    choose({ [facet]: state.choice[facet] === id ? -1 : id });
  return new List(byId(`${facet}s`), TITLES[facet], facet, toggle);
});

/**
 * A total is shown only where no row of a sum can lie inside another.
 * @param {Choice} choice
 * @param {Facet} facet
 */
function showsTotal({ metric, symbol, action }, facet) {
  return metric.own !== metric.total && symbol < 0 && (facet === "action" || action >= 0);
}

/**
 * @param {Choice} choice
 * @param {Facet} facet
 */
function reportColumns(choice, facet) {
  const { metric } = choice;
  const [[values], doubt] = [own(choice, facet), doubts(choice, facet)];
  const [whole, wholeName] = (isEverything(choice) && metric.whole) || [
    grandTotal(choice)[0],
    describe(choice),
  ];
  const hasShares = whole > 0 && !metric.isPeak;
  const ownTitle = (/** @type {Metric} */ of) => (of.own === of.total ? "" : "self ") + titleOf(of);
  const lead = amountColumn(ownTitle(metric), values, metric, doubt);
  const columns = hasShares ? [shareColumn(values, whole), lead] : [lead];
  if (showsTotal(choice, facet))
    columns.push(optional(amountColumn("total", total(choice, facet)[0], metric, doubt)));
  // The other metrics know nothing of native functions.
  const others = choice.symbol < 0 ? page.metrics.filter((other) => other !== metric) : [];
  const [first] = others.filter((other) => !other.isCounter);
  const sizes = others.filter((other) => other.isInputSize && choice.action >= 0);
  const wanted = facet === "action" ? [first, runs, ...others] : [...sizes, first, runs];
  for (const other of [...new Set(wanted)]
    .filter((at) => others.includes(at))
    .slice(0, MOST_OTHER_METRICS)) {
    const column = amountColumn(
      ownTitle(other),
      own(choice, facet, other)[0],
      other,
      doubts(choice, facet, other),
    );
    columns.push(optional(column));
  }
  const caption = hasShares
    ? `100% = ${quantity(whole, metric)}, for ${wholeName}`
    : `For ${describe(choice)}`;
  return { columns, lead, caption };
}

/**
 * @param {Choice} choice
 * @param {Facet} facet
 */
function comparedColumns(choice, facet) {
  const { metric } = choice;
  const doubt = doubts(choice, facet);
  const { columns, lead } = diffColumns(own(choice, facet), metric, doubt);
  if (showsTotal(choice, facet)) {
    columns.push(optional(changeColumn("total change", total(choice, facet), metric, doubt)));
  }
  const what = metric.own === metric.total ? titleOf(metric) : `Self ${titleOf(metric)}`;
  return { columns, lead, caption: `${what} of ${describe(choice)}` };
}

/**
 * The limit that each row is over.
 * @param {Choice} choice
 * @param {Facet} facet
 */
function limitsBroken(choice, facet) {
  /** @type {Map<number, string>} */
  const marks = new Map();
  for (const { metric, action, unit, limit } of page.failures ?? []) {
    if (metric !== choice.metric.name) continue;
    if (facet === "action" && !marks.has(action))
      marks.set(action, unit === null ? `over ${limit}` : "over in a unit");
    if (facet === "unit" && unit !== null && [-1, action].includes(choice.action))
      marks.set(unit, `over ${limit}`);
  }
  return marks;
}

/**
 * @param {Choice} picked
 * @param {Facet} facet
 * @returns {Listing}
 */
function listing(picked, facet) {
  const choice = { ...picked, [facet]: -1 };
  const rows = { ...choice, symbol: -1 };
  const present = own(rows, facet, runs);
  const [doubt, broken] = [doubts(choice, facet), limitsBroken(choice, facet)];
  const [skipped, repeated] = ["skipped", "repeats"].map((name) => {
    const metric = counter(name);
    return metric ? own(rows, facet, metric) : [];
  });
  const { columns, lead, caption } = isDiff
    ? comparedColumns(choice, facet)
    : reportColumns(choice, facet);
  // The spread is known only for an action as a whole.
  const isWhole = facet === "action" && choice.unit < 0 && choice.file < 0 && choice.symbol < 0;
  const noise = isWhole ? noiseIn(choice.metric) : new Set();
  const { group } = lead;
  if (group) lead.group = (id) => (noise.has(id) ? 0 : group(id));
  const overlaps = choice.metric.overlaps && choice.action < 0 && counts.action > 1;
  return {
    ids:
      choice.symbol < 0
        ? idsWhere(present, (amount) => amount >= 0)
        : idsWhere(own(choice, facet), (amount) => amount > 0),
    picked: picked[facet],
    columns,
    lead,
    caption:
      caption +
      (overlaps && facet !== "file" ? ". Where actions nest, the inner one counts again" : ""),
    name: (id) => nameOf(facet, id),
    wholeName: (id) => wholeNameOf(facet, id),
    isUrgent: (id) => broken.has(id),
    marks: (id) =>
      [
        broken.get(id) ?? "",
        noise.has(id) && group?.(id) ? "noise" : "",
        isDiff && Number.isNaN(present[0][id]) ? "added" : "",
        isDiff && Number.isNaN(present[1][id]) ? "removed" : "",
        (facet === "action" || choice.action >= 0) && skipped.some((side) => side[id] > 0)
          ? "skipped"
          : "",
        repeated.some((side) => side[id] > 0) ? "repeated" : "",
        ...DOUBTS.filter((_, bit) => doubt(id) & (1 << bit)),
      ].filter(Boolean),
  };
}

export function drawPlaces() {
  for (const [at, facet] of facets.entries()) lists[at].show(listing(state.choice, facet));
}
