// What things are called for a reader, which is without a selector's escapes.

import { page, profileOf } from "page/data/result.js";
import { printable } from "page/widgets/format.js";

/** A list has room for about so many characters of a name. */
const LONGEST_PATH = 28;

/**
 * The names, with each long path cut to the shortest end that no other name has. The files of a
 * build differ in their ends, and a list that is too narrow cuts those off.
 * @param {string[]} names
 */
function withShortPaths(names) {
  const isPath = (/** @type {string} */ name) => name.includes("/") && !/[(<"]/.test(name);
  const ends = (/** @type {string} */ path) =>
    path.split("/").map((_, at, parts) => parts.slice(-1 - at).join("/"));
  /** @type {Map<string, number>} */
  const uses = new Map();
  for (const end of names.filter(isPath).flatMap(ends)) uses.set(end, (uses.get(end) ?? 0) + 1);
  return names.map((name) => {
    const isLong = name.length > LONGEST_PATH && isPath(name);
    const end = isLong && ends(name).find((end) => uses.get(end) === 1);
    return end && end !== name ? `…/${end}` : name;
  });
}

const shortNames = { unit: withShortPaths(page.units), file: withShortPaths(page.files) };

/**
 * @param {Facet} facet
 * @param {number} id
 */
export function wholeNameOf(facet, id) {
  const whole = facet !== "action" && (facet === "unit" ? page.units : page.files)[id];
  return whole ? printable(whole) : nameOf(facet, id);
}

/**
 * @param {Facet} facet
 * @param {number} id
 */
export function nameOf(facet, id) {
  if (facet !== "action") return printable(shortNames[facet][id]) || "(no name)";
  const { kind, name } = page.actions[id];
  return printable(kind === "pass" ? name : `${kind}:${name}`) || "(no name)";
}

/** @param {Metric} metric */
export const titleOf = (metric) => printable(metric.name.replace(/_ns$/, ""));

/** @param {NativeFunction} symbol */
export function sourceOf({ file, line }) {
  return file ? printable(line ? `${file}:${line}` : file) : "";
}

/**
 * The source line or else the binary, without folders.
 * @param {NativeFunction} symbol
 */
export function placeOf(symbol) {
  const place = (sourceOf(symbol) || printable(symbol.binary)).replace(/^.*\//, "");
  return symbol.short.includes(place) ? "" : place;
}

/**
 * A choice in words, such as "gvn on deflate in deflate.c".
 * @param {Choice} choice
 */
export function describe({ metric, selectors, action, unit, file, symbol }) {
  const actions =
    action >= 0 ? nameOf("action", action) : printable(selectors.join(" ")) || "all actions";
  const native = profileOf(metric)?.functions[symbol];
  return [
    native ? `${printable(native.short)} in ${actions}` : actions,
    action >= 0 && selectors.length > 0 ? `within ${printable(selectors.join(" "))}` : "",
    unit >= 0 ? `on ${nameOf("unit", unit)}` : "",
    file >= 0 ? `in ${nameOf("file", file)}` : "",
  ]
    .filter(Boolean)
    .join(" ");
}
