// Leads from allocators, containers and bare addresses to the named functions of the compiler that
// they ran under.

import { selectedStacks } from "page/data/selection.js";

/** @import { Profile } from "page/data/profile.js" */

/**
 * The sum of the selected stacks that `start` gives a node for, and how it divides among the owners
 * of those nodes.
 * @param {Profile} profile
 * @param {Choice} choice
 * @param {(leaf: number) => number} start It gives 0 for a stack that is left out.
 */
function byOwner(profile, choice, start) {
  const wholes = profile.sides.map(() => 0);
  const series = selectedStacks(profile, choice).map((selected, side) => {
    const { node, value } = profile.sides[side];
    const sums = new Float64Array(profile.functions.length);
    for (const stack of selected) {
      const from = start(node[stack]);
      if (from) wholes[side] += value[stack];
      if (profile.owner[from] >= 0) sums[profile.owner[from]] += value[stack];
    }
    return sums;
  });
  return { wholes, series };
}

/**
 * For the code that ran in functions of one role.
 * @param {Profile} profile
 * @param {Choice} choice
 * @param {NativeFunction["role"]} role
 */
export function ownersOfRole(profile, choice, role) {
  const { label, functions } = profile;
  return byOwner(profile, choice, (leaf) =>
    leaf && functions[label[leaf]]?.role === role ? leaf : 0,
  );
}

/**
 * For the picked function with all that it called.
 * @param {Profile} profile
 * @param {Choice} choice
 */
export function ownersOfSymbol(profile, choice) {
  const { label, parent } = profile;
  return byOwner(profile, choice, (leaf) => {
    let node = leaf;
    while (node && label[node] !== choice.symbol) node = parent[node];
    return node;
  });
}

/**
 * For each function that is no owner itself, the one that most of its own work ran under.
 * @param {Profile} profile
 * @param {Choice} choice
 */
export function mainOwners(profile, choice) {
  const { label, owner, functions, sides } = profile;
  const { node, value } = sides[sides.length - 1];
  /** @type {Map<number, number>} */
  const sums = new Map();
  const best = new Int32Array(functions.length).fill(-1);
  const most = new Float64Array(functions.length);
  for (const stack of selectedStacks(profile, choice)[sides.length - 1]) {
    const [id, above] = [label[node[stack]], owner[node[stack]]];
    if (id < 0 || above < 0 || above === id) continue;
    const key = id * functions.length + above;
    const sum = (sums.get(key) ?? 0) + value[stack];
    sums.set(key, sum);
    if (sum > most[id]) [most[id], best[id]] = [sum, above];
  }
  return best;
}
