// The result, or the two results, that the page shows.

import { Profile } from "page/data/profile.js";
import { amounts, indices } from "page/data/unpack.js";

/** @type {Page} */
export const page = JSON.parse(document.getElementById("data")?.textContent ?? "");
export const isDiff = page.sides.length === 2;

/** The bits of a column of doubts, from the lowest, as in rows.rs. */
export const DOUBTS = ["partial", "inflated", "unmeasured", "repeats differ"];

/** @type {Rows[]} */
export const sides = await Promise.all(
  page.sides.map(async (side) => {
    const [[action, unit, file], columns] = await Promise.all([
      Promise.all([side.action, side.unit, side.file].map(indices)),
      Promise.all(side.columns.map(amounts)),
    ]);
    return { action, unit, file, columns };
  }),
);

export const profiles = await Promise.all(page.profiles.map(Profile.unpack));

/** @type {Record<Facet, number>} */
export const counts = {
  action: page.actions.length,
  unit: page.units.length,
  file: page.files.length,
};

/** Stacks alone may add a file: the one that stands for those that are not known. */
export const hasSeveralFiles = sides.some(({ file }) => file.some((id) => id !== sides[0].file[0]));

/** @param {Metric} metric */
export function profileOf(metric) {
  return profiles.find((profile) => profile.metric === metric.name);
}

/** @param {string} name */
export function metricNamed(name) {
  return page.metrics.find((metric) => metric.name === name);
}

/** @param {string} name */
export function counter(name) {
  return page.metrics.find((metric) => metric.isCounter && metric.name === name);
}

/**
 * The actions whose own change in a metric the spread between runs explains.
 * @param {Metric} metric
 */
export const noiseIn = ({ name }) =>
  new Set(Object.hasOwn(page.noise, name) ? page.noise[name] : []);

export const runs = /** @type {Metric} */ (counter("runs"));

/**
 * How many actions have the metric.
 * @param {Metric} metric
 */
function reach(metric) {
  const { action, columns } = sides[sides.length - 1];
  const values = columns[metric.total];
  const seen = new Uint8Array(counts.action);
  for (let row = 0; row < values.length; row++) {
    if (!Number.isNaN(values[row])) seen[action[row]] = 1;
  }
  return seen.reduce((sum, bit) => sum + bit, 0);
}

/**
 * A gate's failure or a fault comes first. Otherwise it is a metric that leads to native functions,
 * unless that would hide most of the actions.
 */
function firstMetric() {
  const [ranked] = page.metrics;
  const failed = metricNamed(page.failures?.[0]?.metric ?? "");
  if (failed || isDiff || ranked.isFault || profileOf(ranked)) return failed ?? ranked;
  const native = page.metrics.find((metric) => profileOf(metric));
  return native && 2 * reach(native) >= reach(ranked) ? native : ranked;
}

export const defaultMetric = firstMetric();
