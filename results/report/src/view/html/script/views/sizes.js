// What sizes say of costs: the findings, and the picked action's cost against its input's size.

import { nameOf, titleOf } from "page/data/names.js";
import { counter, isDiff, page, runs, sides } from "page/data/result.js";
import { selectedRows } from "page/data/selection.js";
import { printAction } from "page/data/selector.js";
import { total } from "page/data/sums.js";
import { choose, NOTHING, state } from "page/state.js";
import { button, byId, element, fill } from "page/widgets/dom.js";
import { amount, count } from "page/widgets/format.js";

const size = page.metrics.find((metric) => metric.isInputSize);
const PLOT = { width: 360, height: 190, left: 78, right: 345, top: 12, bottom: 160 };
const MOST_POINTS = 500;
/** These are as in growth.rs, which finds the actions that outgrow their input. */
const FEWEST_UNITS = 4;
const LEAST_RANGE = 4;
const SMALLEST_SHARE = 1 / 64;
const LEAST_EXPONENT = 1.4;
const LEAST_FIT = 0.8;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return fill(node, ...children);
}

/**
 * A logarithmic axis, on which a power of the size is a straight line.
 * @param {number[]} values
 * @param {number} start
 * @param {number} end
 */
function axis(values, start, end) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const span = Math.log(most / least) || 1;
  return {
    least,
    most,
    place: (/** @type {number} */ value) =>
      start + ((end - start) * Math.log(value / least)) / span,
  };
}

/**
 * Fits `cost = factor * size ^ exponent` by least squares on the logarithms.
 * @param {{size: number, cost: number}[]} all
 */
function fit(all) {
  const largest = Math.max(...all.map(({ size }) => size));
  const points = all.filter(({ size }) => size >= largest * SMALLEST_SHARE);
  const spansEnough = points.some(({ size }) => size * LEAST_RANGE <= largest);
  if (points.length < FEWEST_UNITS || !spansEnough) return null;
  const mean = (/** @type {(x: number, y: number) => number} */ of) =>
    points.reduce((sum, at) => sum + of(Math.log(at.size), Math.log(at.cost)), 0) / points.length;
  const [meanX, meanY] = [mean((x) => x), mean((_, y) => y)];
  const both = mean((x, y) => (x - meanX) * (y - meanY));
  const [across, up] = [mean((x) => (x - meanX) ** 2), mean((_, y) => (y - meanY) ** 2)];
  return { exponent: both / across, quality: both ** 2 / (across * up) || 0, units: points.length };
}

/** @param {ReturnType<typeof fit>} found */
function conclusion(found) {
  if (!found) {
    return `Too few sizes to say how it grows: that takes ${FEWEST_UNITS} units, the largest ${LEAST_RANGE} times the size of the smallest.`;
  }
  const { exponent, quality, units } = found;
  const pace = exponent >= LEAST_EXPONENT ? "faster than" : "no faster than about";
  const verdict =
    quality < LEAST_FIT ? "Size explains little of its cost" : `It grows ${pace} its input`;
  return `${verdict}: cost ~ size^${exponent.toFixed(2)} (fit R² ${quality.toFixed(2)}, ${count(units)} units).`;
}

/**
 * The picked action, or the only one that the selectors leave, or else -1.
 * @param {Choice} choice
 */
function onlyAction(choice) {
  if (choice.action >= 0) return choice.action;
  const [rows] = selectedRows(choice);
  const first = sides[0].action[rows[0]] ?? -1;
  return rows.every((row) => sides[0].action[row] === first) ? first : -1;
}

/**
 * @param {Choice} choice
 * @param {Metric} size
 */
function plot(choice, size) {
  const { metric } = choice;
  const units = { ...choice, unit: -1 };
  const [[sizes], [costs], [times]] = [size, metric, runs].map((of) => total(units, "unit", of));
  const repeats = counter("repeats");
  const extra = repeats && total(units, "unit", repeats)[0];
  const points = [...sizes.keys()]
    .map((id) => ({
      id,
      size: sizes[id] / times[id],
      cost: costs[id] / (times[id] + (extra?.[id] || 0)),
    }))
    .filter((point) => point.size > 0 && point.cost > 0)
    .sort((a, b) => b.cost - a.cost)
    .slice(0, MOST_POINTS);
  const verdict = element("p", { id: "growth" }, conclusion(fit(points)));
  if (points.length < 2) return verdict;
  const across = axis(
    points.map((point) => point.size),
    PLOT.left,
    PLOT.right,
  );
  const up = axis(
    points.map((point) => point.cost),
    PLOT.bottom,
    PLOT.top,
  );
  const dots = points.map(({ id, size, cost }) => {
    const title = shape(
      "title",
      {},
      `${nameOf("unit", id)}: ${amount(cost, metric)} at size ${count(size)}`,
    );
    const look = id === choice.unit ? { r: 6, class: "picked" } : { r: 4, class: "" };
    const dot = shape("circle", { cx: across.place(size), cy: up.place(cost), ...look }, title);
    return Object.assign(dot, { onclick: () => choose({ unit: id }) });
  });
  const label = (/** @type {number} */ x, /** @type {number} */ y, /** @type {string} */ text) =>
    shape("text", { x, y, "text-anchor": "end" }, text);
  const caption = `${titleOf(metric)} of one run of ${nameOf("action", choice.action)} against size, on log scales. The dashed line is linear growth`;
  // The line goes through the middle of the points, and ends where it leaves the plot.
  const ratio = Math.exp(
    points.reduce((sum, at) => sum + Math.log(at.cost / at.size), 0) / points.length,
  );
  const ends = [Math.max(across.least, up.least / ratio), Math.min(across.most, up.most / ratio)];
  const linear = ends.map((size) => `${across.place(size)} ${up.place(size * ratio)}`).join("L");
  const picture = shape(
    "svg",
    { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": caption },
    shape("path", { d: `M${PLOT.left - 8} ${PLOT.top - 8}V${PLOT.bottom + 8}H${PLOT.right + 8}` }),
    label(PLOT.left - 12, PLOT.top + 4, amount(up.most, metric)),
    label(PLOT.left - 12, PLOT.bottom + 4, amount(up.least, metric)),
    label(PLOT.left + 12, PLOT.height - 6, count(across.least)),
    label(PLOT.right + 8, PLOT.height - 6, `size ${count(across.most)}`),
    shape("path", { class: "linear", d: `M${linear}` }),
    ...dots,
  );
  return element(
    "figure",
    {},
    verdict,
    picture,
    element("figcaption", { class: "faint" }, caption),
  );
}

/** @param {string} text */
function finding(text) {
  const action = page.actions.findIndex((action) =>
    text.startsWith(`${printAction(action)} grows `),
  );
  if (action < 0) return element("li", {}, text);
  const link = button(
    `finding ${action}`,
    { class: "link" },
    () => choose({ ...NOTHING, action }),
    nameOf("action", action),
  );
  return element("li", {}, link, text.slice(printAction(page.actions[action]).length));
}

export function drawSizes() {
  const { choice } = state;
  byId("sizes").hidden = !size || isDiff;
  if (!size || isDiff) return;
  const action = onlyAction(choice);
  const canPlot = action >= 0 && choice.symbol < 0 && choice.metric !== size;
  fill(
    byId("sizes"),
    element("h2", {}, "Size and growth"),
    page.findings.length > 0 && element("p", { class: "faint" }, "Over the whole result:"),
    element("ul", {}, ...page.findings.map(finding)),
    (canPlot && plot({ ...choice, action }, size)) ||
      element(
        "p",
        { class: "faint" },
        "Pick an action that ran on several units to plot its cost against their sizes.",
      ),
  );
}
