// What things are called for a reader, which is without a selector's escapes.

import { page, profileOf } from "page/data/result.js";
import { printable } from "page/widgets/format.js";

/**
 * @param {Facet} facet
 * @param {number} id
 */
export function nameOf(facet, id) {
  if (facet !== "action") {
    return printable((facet === "unit" ? page.units : page.files)[id]) || "(no name)";
  }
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
