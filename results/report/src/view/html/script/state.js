// What the reader has chosen. It lives in the address, so that links and the back button work.

import { defaultMetric, metricNamed, page, profileOf } from "page/data/result.js";
import { NAMED_KINDS, Selector } from "page/data/selector.js";
import { printable } from "page/widgets/format.js";

/** @type {Omit<Choice, "metric">} */
export const NOTHING = { selectors: [], action: -1, unit: -1, file: -1, symbol: -1 };
const PICKS = /** @type {const} */ (["action", "unit", "file", "symbol"]);
const actionKeys = page.actions.map(({ kind, name }) => `${kind}:${name}`);

export const state = {
  /** @type {Choice} */
  choice: { ...NOTHING, metric: defaultMetric },
  /** How the views are set: their orders, searches and zoom. */
  settings: new Map(/** @type {[string, string][]} */ ([])),
  /** What a link asked for that the result does not have, or why a pick has gone. */
  problems: /** @type {string[]} */ ([]),
  draw() {},
};

/**
 * The names by which a link picks. They hold for another page of the same compile too.
 * @param {typeof PICKS[number]} pick
 * @param {Metric} metric
 */
function keysOf(pick, metric) {
  if (pick !== "symbol") return { action: actionKeys, unit: page.units, file: page.files }[pick];
  return profileOf(metric)?.functions.map(({ name }) => name) ?? [];
}

/**
 * Exclusions alone exclude from everything, which the command line needs spelt out.
 * @param {string[]} selectors
 */
export function completed(selectors) {
  if (selectors.length === 0 || selectors.some((text) => !text.startsWith("!"))) return selectors;
  const named = NAMED_KINDS.filter((kind) => page.actions.some((action) => action.kind === kind));
  return [...["*", ...named].map((kind) => `${kind}:*`), ...selectors];
}

/**
 * Why a text is no selector, or else nothing.
 * @param {string} text
 */
export function refusal(text) {
  try {
    new Selector(text);
    return "";
  } catch (error) {
    return `Bad selector '${printable(text)}': ${/** @type {Error} */ (error).message}.`;
  }
}

export function readAddress() {
  const query = new URLSearchParams(location.hash.slice(1));
  const lacks = (/** @type {string} */ key) =>
    `The link names the ${key} '${printable(query.get(key) ?? "")}', which is not in this result.`;
  const named = metricNamed(query.get("metric") ?? defaultMetric.name);
  const texts = query.getAll("select");
  const selectors = completed(texts.filter((text) => !refusal(text)));
  state.choice = { ...NOTHING, metric: named ?? defaultMetric, selectors };
  waiting = "";
  state.problems = [...(named ? [] : [lacks("metric")]), ...texts.map(refusal).filter(Boolean)];
  for (const pick of PICKS.filter((pick) => query.has(pick))) {
    state.choice[pick] = keysOf(pick, state.choice.metric).indexOf(query.get(pick) ?? "");
    if (state.choice[pick] < 0) state.problems.push(lacks(pick));
  }
  state.settings = new Map([...query].filter(([key]) => key.includes(".")));
  state.draw();
}

/**
 * @param {Choice} choice
 * @param {Iterable<[string, string]>} settings
 */
export function addressOf(choice, settings = []) {
  const query = new URLSearchParams([["metric", choice.metric.name]]);
  for (const text of choice.selectors) query.append("select", text);
  for (const pick of PICKS) {
    if (choice[pick] >= 0) query.set(pick, keysOf(pick, choice.metric)[choice[pick]]);
  }
  for (const [key, value] of settings) query.set(key, value);
  return `#${query}`;
}

/**
 * @param {"pushState" | "replaceState"} how
 * @param {string[]} problems
 */
function commit(how, problems = []) {
  const address = addressOf(state.choice, state.settings);
  state.problems = problems;
  try {
    if (address !== location.hash) history[how](null, "", address);
  } catch {
    // A sandboxed frame may not change its address, and the page works without.
  }
  state.draw();
}

/** The name of a picked function that the metric lacks. It is picked again under one that has it. */
let waiting = "";

/**
 * @param {Partial<Choice>} change
 * @param {string[]} problems
 */
export function choose(change, problems = []) {
  const { choice } = state;
  const metric = change.metric ?? choice.metric;
  // Each metric has functions of its own, so the picked one is looked up again by name.
  const picked = choice.symbol < 0 ? waiting : keysOf("symbol", choice.metric)[choice.symbol];
  const key = "symbol" in change ? "" : picked;
  const symbol = key ? keysOf("symbol", metric).indexOf(key) : -1;
  waiting = symbol < 0 ? key : "";
  state.choice = { ...choice, symbol, ...change };
  state.choice.selectors = completed(state.choice.selectors);
  state.settings.delete("flame.zoom");
  const note = `${printable(metric.name)} is not known for ${printable(waiting)}, so these numbers are of all functions.`;
  commit("pushState", waiting ? [...problems, note] : problems);
}

/** The settings that hide rows. */
export const searches = () => [...state.settings.keys()].filter((key) => key.endsWith(".find"));

export function clear() {
  for (const key of searches()) state.settings.delete(key);
  choose(NOTHING);
}

/**
 * Changes a setting. The back button undoes it only if it is a step.
 * @param {string} key
 * @param {string} value
 */
export function set(key, value, isStep = false) {
  if (value) state.settings.set(key, value);
  else state.settings.delete(key);
  commit(isStep ? "pushState" : "replaceState");
}
