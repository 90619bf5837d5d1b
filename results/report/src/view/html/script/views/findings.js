// Says how much of the selection is in allocators and containers or has no name, and whose work that is.

import { byNode } from "page/data/calls.js";
import { ownersOfRole } from "page/data/owners.js";
import { isDiff, profileOf } from "page/data/result.js";
import { choose, state } from "page/state.js";
import { button, byId, element, fill } from "page/widgets/dom.js";
import { change, printable, share } from "page/widgets/format.js";

/** @import { Profile } from "page/data/profile.js" */

const SUBJECTS = /** @type {const} */ ([
  ["utility", "Allocators, containers and the C library"],
  ["unnamed", "Functions with no name"],
]);
const MOST_OWNERS = 2;
const LEAST_PART = 0.01;

/**
 * @param {Profile} profile
 * @param {Choice} choice
 * @param {typeof SUBJECTS[number]} subject
 */
function finding(profile, choice, [role, title]) {
  const { wholes, series } = ownersOfRole(profile, choice, role);
  const all = byNode(profile, choice).map((nodes) => nodes[0]);
  const size = (/** @type {number[]} */ [first, second]) => (isDiff ? second - first : first);
  if (Math.abs(size(wholes)) <= LEAST_PART * Math.abs(size(all))) return null;
  const sizes = Array.from(series[0], (_, id) => size(series.map((side) => side[id])));
  const direction = Math.sign(size(wholes));
  const owners = [...sizes.keys()]
    .filter((id) => direction * sizes[id] > 0)
    .sort((a, b) => direction * (sizes[b] - sizes[a]))
    .slice(0, MOST_OWNERS);
  const shown = (/** @type {number} */ value) =>
    isDiff ? change(value, choice.metric) : share(value, all[0]);
  const links = owners.flatMap((symbol, rank) => [
    rank ? " and " : ", most under ",
    button(
      `owner ${role} ${symbol}`,
      { class: "link", tabindex: rank || role !== "utility" ? -1 : 0 },
      () => choose({ symbol }),
      printable(profile.functions[symbol].short),
    ),
    ` (${shown(sizes[symbol])})`,
  ]);
  const amount = element("b", {}, shown(size(wholes)));
  return element("span", {}, `${title}: `, amount, isDiff ? "" : " of the selection", ...links);
}

export function drawFindings() {
  const profile = profileOf(state.choice.metric);
  byId("findings").hidden = !profile?.hasCallers;
  if (!profile?.hasCallers) return;
  const choice = { ...state.choice, symbol: -1 };
  fill(byId("findings"), ...SUBJECTS.map((subject) => finding(profile, choice, subject)));
}
