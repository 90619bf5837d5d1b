// Adds up the selected stacks by node, by function, and by caller and callee.

import { Cache } from "page/data/cache.js";
import { actionTest, keyOf, selectedStacks } from "page/data/selection.js";
import { grandTotal } from "page/data/sums.js";

/** @import { Profile } from "page/data/profile.js" */

/** @type {Cache<Series>} */
const cache = new Cache(12);
/** @type {Cache<{self: Series, total: Series}>} */
const functionCache = new Cache(12);

/**
 * What was spent at and below each node.
 * @param {Profile} profile
 * @param {Choice} choice
 */
export function byNode(profile, choice) {
  return cache.get([profile.metric, choice.symbol, ...keyOf(choice)], () =>
    selectedStacks(profile, choice).map((selected, side) => {
      const { node, value } = profile.sides[side];
      const { parent } = profile;
      const sums = new Float64Array(profile.size);
      for (const stack of selected) sums[node[stack]] += value[stack];
      for (let at = profile.size - 1; at > 0; at--) sums[parent[at]] += sums[at];
      return sums;
    }),
  );
}

/**
 * What each function spent itself.
 * @param {Profile} profile
 * @param {Choice} choice
 * @param {boolean} isOwn Whether the actions inside the picked one are left out.
 * @param {boolean} blames Whether work in an allocator or a container counts for its caller.
 */
export function selfByFunction(profile, choice, isOwn, blames = false) {
  const { label, parent, actionNode, functions } = profile;
  const charged = (/** @type {number} */ leaf) => {
    let node = leaf;
    while (node && functions[label[node]]?.role === "utility") node = parent[node];
    return label[node && label[node] >= 0 ? node : leaf];
  };
  return selectedStacks(profile, choice).map((selected, side) => {
    const { node, value } = profile.sides[side];
    const sums = new Float64Array(functions.length);
    for (const stack of selected) {
      const leaf = node[stack];
      if (isOwn && label[actionNode[leaf]] !== ~choice.action) continue;
      if (leaf && label[leaf] >= 0) sums[blames ? charged(leaf) : label[leaf]] += value[stack];
    }
    return sums;
  });
}

/**
 * What each function spent itself, and with those that it calls.
 * @param {Profile} profile
 * @param {Choice} choice
 */
export function byFunction(profile, choice) {
  const question = [profile.metric, choice.symbol, ...keyOf(choice)];
  return functionCache.get(question, () => addUpFunctions(profile, choice));
}

/**
 * @param {Profile} profile
 * @param {Choice} choice
 */
function addUpFunctions(profile, choice) {
  const { label, isRecursive, functions } = profile;
  const total = byNode(profile, choice).map((nodes) => {
    const sums = new Float64Array(functions.length);
    for (let at = 1; at < nodes.length; at++) {
      if (label[at] >= 0 && !isRecursive[at]) sums[label[at]] += nodes[at];
    }
    return sums;
  });
  return { self: selfByFunction(profile, choice, false), total };
}

/**
 * What a function spent for each of its callers and in each of its callees. A stack counts once
 * for each, however often recursion repeats the call.
 * @param {Profile} profile
 * @param {Choice} choice
 */
export function neighbours(profile, choice) {
  const { label, parent, functions } = profile;
  const fresh = () => profile.sides.map(() => new Float64Array(functions.length));
  const [callers, callees] = [fresh(), fresh()];
  for (const [side, selected] of selectedStacks(profile, choice).entries()) {
    const { node, value } = profile.sides[side];
    const lastAsCaller = new Int32Array(functions.length).fill(-1);
    const lastAsCallee = lastAsCaller.slice();
    for (const stack of selected) {
      for (let at = node[stack]; parent[at] && label[parent[at]] >= 0; at = parent[at]) {
        const caller = label[parent[at]];
        const callee = label[at];
        if (callee === choice.symbol && lastAsCaller[caller] !== stack) {
          lastAsCaller[caller] = stack;
          callers[side][caller] += value[stack];
        }
        if (caller === choice.symbol && lastAsCallee[callee] !== stack) {
          lastAsCallee[callee] = stack;
          callees[side][callee] += value[stack];
        }
      }
    }
  }
  return { callers, callees };
}

/**
 * How often each function was called, and how often it called or was called by the picked one. Calls
 * are counted by action alone, so there are none for a choice of units or files.
 * @param {Profile} profile
 * @param {Choice} choice
 */
export function callCounts(profile, choice) {
  const isByUnit =
    Math.max(choice.unit, choice.file) >= 0 || choice.selectors.some((text) => text.includes("@"));
  if (isByUnit || profile.calls.some(({ node }) => node.length === 0)) return null;
  const fresh = () => profile.calls.map(() => new Float64Array(profile.functions.length));
  const [all, callers, callees] = [fresh(), fresh(), fresh()];
  const isSelected = actionTest(profile, choice);
  for (const [side, { node, caller, callee, count }] of profile.calls.entries()) {
    for (let at = 0; at < node.length; at++) {
      if (!isSelected(node[at], 0)) continue;
      all[side][callee[at]] += count[at];
      if (callee[at] === choice.symbol) callers[side][caller[at]] += count[at];
      if (caller[at] === choice.symbol) callees[side][callee[at]] += count[at];
    }
  }
  return { all, callers, callees };
}

/**
 * How much of the selected rows has no stack, on the side that lacks most. Small counts of
 * instructions are stored without their unit and file.
 * @param {Profile} profile
 * @param {Choice} choice
 */
export function unexplained(profile, choice) {
  const sums = grandTotal(choice);
  return Math.max(0, ...byNode(profile, choice).map((nodes, side) => sums[side] - nodes[0] || 0));
}
