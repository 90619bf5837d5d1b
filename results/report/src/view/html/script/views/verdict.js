// The causes of a comparison's verdict: for each, the action, the unit and the native function.

import { selfByFunction, unexplained } from "page/data/calls.js";
import { nameOf, placeOf, titleOf } from "page/data/names.js";
import { defaultMetric, metricNamed, noiseIn, page, profileOf } from "page/data/result.js";
import { doubts, grandTotal, own, total } from "page/data/sums.js";
import { addressOf, NOTHING } from "page/state.js";
import { increase } from "page/widgets/columns.js";
import { byId, element, fill } from "page/widgets/dom.js";
import { amount, change, counted, growth, printable, toneOf } from "page/widgets/format.js";

const MOST_CAUSES = 3;

/**
 * The index that moved furthest, or -1. A direction of 0 is either.
 * @param {Series} series
 * @param {number} direction
 * @param {(id: number) => number} doubt
 */
function furthest([base, now], direction, doubt = () => 0) {
  let [best, most] = [-1, 0];
  for (let id = 0; id < base.length; id++) {
    const moved = increase(base[id], now[id], doubt(id));
    const size = direction ? direction * moved : Math.abs(moved);
    if (size > most) [best, most] = [id, size];
  }
  return best;
}

/**
 * @param {Choice} choice Where its link leads.
 * @param {string} noun
 * @param {{name: string, title?: string, aside?: string}} subject
 * @param {number[]} amounts
 */
function step(choice, noun, { name, title = name, aside }, [base, now]) {
  const { metric } = choice;
  const moved = increase(base, now);
  const ratio = base && !Number.isNaN(now) ? ` (${growth(moved / Math.abs(base))} of base)` : "";
  const link = element(
    "a",
    { class: "step", href: addressOf(choice), title },
    element("span", { class: "faint" }, noun),
    element("code", {}, name),
    aside && element("small", { class: "faint" }, aside),
    element("b", { class: toneOf(moved) }, change(moved, metric) + ratio),
    element("small", { class: "faint" }, `${amount(base, metric)} → ${amount(now, metric)}`),
  );
  link.onclick = () => byId("views").scrollIntoView();
  return link;
}

/**
 * As in the table of `diff`, samples stand for time, and nothing stands for the other metrics.
 * @param {Choice} onUnit
 * @param {number} direction
 * @param {boolean} isOwn Whether nested actions are left out.
 */
function nativeStep(onUnit, direction, isOwn) {
  const isTime = onUnit.metric.measure === "time";
  const metric = (isTime && page.metrics.find((other) => other.isTimeSamples)) || onUnit.metric;
  const profile = profileOf(metric);
  const nothing = (/** @type {string} */ reason) =>
    element("div", { class: "step faint" }, element("span", {}, "native function"), reason);
  if (!profile) {
    return nothing(
      isTime
        ? "Run both sides with --flamegraph to see it."
        : `None is recorded for ${titleOf(metric)}.`,
    );
  }
  const [base, now] = grandTotal({ ...onUnit, metric });
  // Work that is not known by unit must be too little to pass for the cause.
  const isKnown = 10 * unexplained(profile, { ...onUnit, metric }) <= Math.abs(increase(base, now));
  const choice = { ...onUnit, metric, unit: isKnown ? onUnit.unit : -1 };
  const self = selfByFunction(profile, choice, isOwn || (metric.isTimeSamples && !isTime), true);
  const amounts = grandTotal({ ...choice, metric: onUnit.metric });
  if (self.some((side, at) => amounts[at] > 0 && side.every((amount) => amount === 0))) {
    return nothing(`One side has no ${titleOf(metric)} by function here.`);
  }
  const id = furthest(self, direction);
  if (id < 0) return nothing("None stands out.");
  const symbol = profile.functions[id];
  const subject = {
    name: printable(symbol.short),
    title: printable(symbol.name),
    aside: placeOf(symbol),
  };
  const noun = [
    "native function",
    metric !== onUnit.metric && "in samples",
    profile.isEstimated && "estimated",
    !isKnown && "over all units",
  ];
  return step(
    { ...choice, symbol: id },
    noun.filter(Boolean).join(", "),
    subject,
    self.map((side) => side[id]),
  );
}

/**
 * The numbers are those that the limit holds for.
 * @param {Metric} metric
 * @param {Omit<Failure, "metric">} culprit
 */
function cause(metric, { action, unit: failedUnit, limit, isOwn }) {
  const sums = isOwn ? own : total;
  const onAction = { ...NOTHING, metric, action };
  const amounts = sums(onAction, "action").map((side) => side[action]);
  const direction = limit || increase(amounts[0], amounts[1]) >= 0 ? 1 : -1;
  const units = sums(onAction, "unit");
  const unit = failedUnit ?? furthest(units, direction, doubts(onAction, "unit"));
  const onUnit = { ...onAction, unit };
  const heading = limit
    ? `over its limit of ${limit}${failedUnit === null ? "" : " in a unit"}`
    : `the largest ${direction > 0 ? "growth" : "saving"}`;
  return element(
    "section",
    { class: "card cause" },
    element(
      "h2",
      {},
      `${isOwn && metric.own !== metric.total ? "self " : ""}${titleOf(metric)}: ${heading}`,
    ),
    element(
      "div",
      { class: "steps" },
      step(onAction, "action", { name: nameOf("action", action) }, amounts),
      unit >= 0 &&
        step(
          onUnit,
          "unit",
          { name: nameOf("unit", unit) },
          units.map((side) => side[unit]),
        ),
      nativeStep(onUnit, direction, isOwn),
    ),
  );
}

export function drawVerdict() {
  // To name a culprit from results that cannot be judged would mislead.
  if (!page.failures) return;
  const failures = page.failures.filter((failure, at, all) => {
    return failure.action !== all[at - 1]?.action || failure.metric !== all[at - 1].metric;
  });
  const causes = failures
    .slice(0, MOST_CAUSES)
    .map((at) => cause(metricNamed(at.metric) ?? defaultMetric, at));
  if (failures.length === 0) {
    const everything = { ...NOTHING, metric: defaultMetric };
    const [noise, doubt] = [noiseIn(defaultMetric), doubts(everything, "action")];
    const moved = (/** @type {number} */ direction) =>
      furthest(own(everything, "action"), direction, (id) => doubt(id) || Number(noise.has(id)));
    const action = moved(1) >= 0 ? moved(1) : moved(-1);
    if (action >= 0)
      causes.push(cause(defaultMetric, { action, unit: null, limit: "", isOwn: true }));
  }
  const more = failures.length - causes.length;
  fill(
    byId("causes"),
    ...causes,
    more > 0 &&
      element(
        "p",
        { class: "faint" },
        `And ${counted(more, "more failure")}, marked in the list below.`,
      ),
  );
}
