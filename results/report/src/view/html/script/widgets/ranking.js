// Orders a list's rows. Only the first few are ever needed, so the others are not sorted.

/**
 * @param {number[]} ids
 * @param {number} count
 * @param {(a: number, b: number) => number} compare
 */
function first(ids, count, compare) {
  /** @type {number[]} */
  let best = [];
  let last = -1;
  for (const id of ids) {
    if (last >= 0 && compare(id, last) >= 0) continue;
    best.push(id);
    if (best.length < 2 * count) continue;
    best = best.sort(compare).slice(0, count);
    last = best[count - 1];
  }
  return best.sort(compare).slice(0, count);
}

const collator = new Intl.Collator("en", { numeric: true });

/**
 * What was not measured comes last in either direction.
 * @param {Listing} listing
 * @param {{ids: number[], count: number, column: Column | null, isReversed: boolean, isChosen: boolean}} order
 *   Without a column, it is by name.
 */
export function ranked(listing, { ids, count, column, isReversed, isChosen }) {
  const direction = isReversed ? -1 : 1;
  if (!column) {
    return first(
      ids,
      count,
      (a, b) => direction * collator.compare(listing.name(a), listing.name(b)),
    );
  }
  const keys = new Float64Array(ids.length);
  for (let at = 0; at < ids.length; at++) {
    const value = column.value(ids[at]);
    keys[at] = Number.isNaN(value) ? -Number.MAX_VALUE : direction * value;
  }
  const isUrgent = ids.map((id) => (!isChosen && listing.isUrgent?.(id) ? 1 : 0));
  const groups = ids.map((id) => direction * (column.group?.(id) ?? 0));
  const compare = (/** @type {number} */ a, /** @type {number} */ b) =>
    isUrgent[b] - isUrgent[a] || groups[b] - groups[a] || keys[b] - keys[a] || a - b;
  return first([...ids.keys()], count, compare).map((at) => ids[at]);
}
