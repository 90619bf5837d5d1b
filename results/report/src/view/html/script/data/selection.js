// Which rows and stacks a choice selects.

import { Cache } from "page/data/cache.js";
import { counts, page, sides } from "page/data/result.js";
import { Selector } from "page/data/selector.js";

/** @import { Profile } from "page/data/profile.js" */

export const TAKEN = 1;
const REFUSED = 2;

/** @type {Cache<Uint8Array[]>} */
const verdictCache = new Cache(4);
/** @type {Cache<Int32Array[]>} */
const indexCache = new Cache(32);
const everyRow = sides.map(({ action }) => ascending(action.length));
/** Matches are gathered here, since a new array of this size would take longer than the search. */
const scratch = new Int32Array(Math.max(...everyRow.map((rows) => rows.length)));

/** @param {number} count */
function ascending(count) {
  const all = new Int32Array(count);
  for (let at = 0; at < count; at++) all[at] = at;
  return all;
}

/**
 * For each action and unit, whether a selector takes it and whether an exclusion refuses it. Actions
 * that the same selectors name share an array.
 * @param {string[]} texts
 */
export function verdicts(texts) {
  return verdictCache.get(texts, () => {
    const selectors = texts.map((text) => new Selector(text));
    const units = selectors.map((selector) => page.units.map((unit) => selector.matchesUnit(unit)));
    /** @type {Cache<Uint8Array>} */
    const shared = new Cache(Number.POSITIVE_INFINITY);
    return page.actions.map((action) => {
      const naming = [...selectors.keys()].filter((at) => selectors[at].matchesAction(action));
      return shared.get(naming, () => {
        const bits = new Uint8Array(counts.unit).fill(texts.length > 0 ? 0 : TAKEN);
        for (const at of naming) {
          const bit = selectors[at].excludes ? REFUSED : TAKEN;
          for (let unit = 0; unit < bits.length; unit++) if (units[at][unit]) bits[unit] |= bit;
        }
        return bits;
      });
    });
  });
}

/**
 * What a choice's rows depend on.
 * @param {Choice} choice
 */
export const keyOf = ({ selectors, action, unit, file }) => [selectors, action, unit, file];

/** @param {Choice} choice */
export function isEverything({ selectors, action, unit, file, symbol }) {
  return selectors.length === 0 && Math.max(action, unit, file, symbol) < 0;
}

/**
 * @param {Int32Array} rows
 * @param {Int32Array} column
 * @param {number} wanted
 */
function where(rows, column, wanted) {
  let count = 0;
  for (let at = 0; at < rows.length; at++) {
    if (column[rows[at]] === wanted) scratch[count++] = rows[at];
  }
  return scratch.slice(0, count);
}

/**
 * @param {Rows} rows
 * @param {Uint8Array[]} bits
 */
function taken({ action, unit }, bits) {
  let count = 0;
  for (let row = 0; row < action.length; row++) {
    if (bits[action[row]][unit[row]] === TAKEN) scratch[count++] = row;
  }
  return scratch.slice(0, count);
}

/**
 * The selected rows of each side. Rows know nothing of native functions.
 * @param {Choice} choice
 * @returns {Int32Array[]}
 */
export function selectedRows(choice) {
  if (isEverything({ ...choice, symbol: -1 })) return everyRow;
  return indexCache.get(keyOf(choice), () => {
    // Each pick narrows the rows of the others, which a list needs too and the cache has.
    for (const facet of /** @type {Facet[]} */ (["action", "file", "unit"])) {
      if (choice[facet] < 0) continue;
      const wider = selectedRows({ ...choice, [facet]: -1 });
      return wider.map((rows, side) => where(rows, sides[side][facet], choice[facet]));
    }
    return sides.map((rows) => taken(rows, verdicts(choice.selectors)));
  });
}

/**
 * Whether work on a unit at a node is selected. The innermost action that a selector matches decides,
 * so excluding an action leaves those inside it, as it leaves their rows.
 * @param {Profile} profile
 * @param {Choice} choice
 * @returns {(node: number, unit: number) => boolean}
 */
export function actionTest({ actionNode, parent, label }, choice) {
  if (choice.selectors.length === 0 && choice.action < 0) return () => true;
  const bits = verdicts(choice.selectors);
  return (node, unit) => {
    let verdict = 0;
    let isInPick = choice.action < 0;
    for (let at = actionNode[node]; at; at = parent[at]) {
      const own = bits[~label[at]][unit];
      verdict ||= own;
      isInPick ||= ~label[at] === choice.action && own === TAKEN;
    }
    return isInPick && verdict === TAKEN;
  };
}

/**
 * The indices of the selected ones among some stacks.
 * @param {Profile} profile
 * @param {Choice} choice
 * @param {Stacks} stacks
 */
export function select(profile, choice, { node, unit, file }) {
  const within = choice.symbol < 0 ? null : profile.within(choice.symbol);
  const isSelected = actionTest(profile, choice);
  const kept = new Int32Array(node.length);
  let count = 0;
  for (let stack = 0; stack < node.length; stack++) {
    if (choice.unit >= 0 && unit[stack] !== choice.unit) continue;
    if (choice.file >= 0 && file[stack] !== choice.file) continue;
    if (within && !within[node[stack]]) continue;
    if (isSelected(node[stack], unit[stack])) kept[count++] = stack;
  }
  return kept.subarray(0, count);
}

/**
 * The selected stacks of each side.
 * @param {Profile} profile
 * @param {Choice} choice
 */
export function selectedStacks(profile, choice) {
  return indexCache.get([profile.metric, choice.symbol, ...keyOf(choice)], () =>
    profile.sides.map((stacks) => select(profile, choice, stacks)),
  );
}
