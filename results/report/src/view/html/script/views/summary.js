// Every metric of the whole selection.

import { titleOf } from "page/data/names.js";
import { isDiff, page } from "page/data/result.js";
import { isEverything } from "page/data/selection.js";
import { doubts, grandTotal, sumOf, total } from "page/data/sums.js";
import { choose, state } from "page/state.js";
import { increase, marked } from "page/widgets/columns.js";
import { button, byId, element, fill } from "page/widgets/dom.js";
import { amount, change, growth, share, toneOf, UNMEASURED } from "page/widgets/format.js";

/**
 * A large number, its tone, and what to say beside its title and below it.
 * @param {Choice} choice
 * @param {Metric} metric
 * @returns {[string, string, string, string]}
 */
function figures(choice, metric) {
  if (choice.symbol >= 0 && metric !== choice.metric)
    return [UNMEASURED, "", "", "not known by function"];
  const [base, now] = grandTotal(choice, metric);
  const doubt = doubts(choice, "action", metric);
  const bits = page.actions.reduce((all, _, id) => all | doubt(id), 0);
  if (isDiff) {
    const difference = increase(base, now, bits);
    const ratio = bits ? "not comparable" : `${growth((now - base) / Math.abs(base))} of base`;
    return [
      change(difference, metric),
      toneOf(difference),
      ratio,
      `${amount(base, metric)} → ${amount(now, metric)}`,
    ];
  }
  if (Number.isNaN(base)) return [UNMEASURED, "", "", "not measured"];
  const [whole, name] = metric.whole ?? [0, ""];
  const portion =
    isEverything(choice) && base === whole ? name : `${share(base, whole)} of ${name}`;
  const hasTotal = choice.action >= 0 && choice.symbol < 0 && metric.own !== metric.total;
  const outer = hasTotal ? sumOf(total(choice, "action", metric)[0], metric) : base;
  const nested = outer > base ? `self, ${amount(outer, metric)} in total` : "";
  return [
    marked(base, metric, bits),
    "",
    nested,
    metric.isPeak ? "the largest" : whole > 0 ? portion : "",
  ];
}

export function drawSummary() {
  const { choice } = state;
  const tiles = page.metrics.map((metric, at) => {
    const [number, tone, beside, below] = figures(choice, metric);
    return button(
      `tile ${at}`,
      // The toolbar offers the metrics too, so Tab stops at one tile only.
      {
        class: "tile",
        "aria-pressed": metric === choice.metric,
        tabindex: metric === choice.metric ? 0 : -1,
      },
      () => choose({ metric }),
      element(
        "span",
        { class: "faint" },
        titleOf(metric),
        beside && element("small", {}, ` ${beside}`),
      ),
      element("b", { class: tone }, number),
      element("small", { class: "faint" }, below),
    );
  });
  fill(byId("summary"), ...tiles);
}
