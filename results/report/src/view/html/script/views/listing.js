// The source of one function, with what each line cost in the selection.

import { sourceOf } from "page/data/names.js";
import { isDiff } from "page/data/result.js";
import { select } from "page/data/selection.js";
import { byId, element, fill } from "page/widgets/dom.js";
import { amount, printable } from "page/widgets/format.js";

/** @import { Profile } from "page/data/profile.js" */

/**
 * What each line of a function ran itself, and with all that it called.
 * @param {Profile} profile
 * @param {Lines} source
 * @param {Choice} choice
 */
function costs(profile, source, choice) {
  /** @type {Map<number, number[]>} */
  const sums = new Map();
  for (const at of select(profile, { ...choice, symbol: -1 }, source.stacks)) {
    if (source.function[at] !== choice.symbol) continue;
    const [own, total] = sums.get(source.line[at]) ?? [0, 0];
    sums.set(source.line[at], [own + source.own[at], total + source.stacks.value[at]]);
  }
  return sums;
}

/**
 * Why a function whose lines are known has no listing.
 * @param {Profile} profile
 */
const absence = ({ source }) =>
  source
    ? "Its file was not at hand, or it is not among the costliest functions."
    : "To see the cost of each line here, make the page with --with-source.";

/**
 * @param {Profile | undefined} profile
 * @param {Choice} choice
 */
export function drawListing(profile, choice) {
  const symbol = profile?.functions[choice.symbol];
  byId("listing").hidden = isDiff || !symbol?.file;
  if (!profile || !symbol?.file) return;
  const text = profile.source?.texts.find((text) => text.function === choice.symbol);
  const caption = (/** @type {string} */ words) => element("p", { class: "caption" }, words);
  const heading = element("header", {}, element("h2", {}, `Source of ${printable(symbol.short)}`));
  if (!profile.source || !text) {
    fill(byId("listing"), heading, caption(`${sourceOf(symbol)}. ${absence(profile)}`));
    return;
  }
  const sums = costs(profile, profile.source, choice);
  const most = Math.max(...[...sums.values()].map(([, total]) => total));
  const rows = text.lines.map(([number, code], at) => {
    const [own, total] = sums.get(number) ?? [0, 0];
    const cells = [own, total].map((value) => (value ? amount(value, choice.metric) : ""));
    const row = element(
      "tr",
      { class: at > 0 && text.lines[at - 1][0] < number - 1 ? "gap" : "" },
      ...[...cells, String(number)].map((cell) => element("td", {}, cell)),
      element("td", {}, printable(code.replaceAll("\t", "    "))),
    );
    row.style.setProperty("--heat", `${total ? 6 + (26 * total) / most : 0}%`);
    row.classList.toggle("hottest", total === most);
    return row;
  });
  const titles = ["self", "total", "line", ""].map((title) => element("th", {}, title));
  const table = element("table", {}, element("tr", {}, ...titles), ...rows);
  const scroller = element("div", { class: "lines", tabindex: 0 }, table);
  const doubt = text.isNewer ? ". It was changed after the run, so lines may have moved" : "";
  fill(byId("listing"), heading, caption(printable(text.file) + doubt), scroller);
  const hottest = rows.find((row) => row.classList.contains("hottest"));
  scroller.scrollTop = (hottest?.offsetTop ?? 0) - scroller.clientHeight / 2;
}
