// The command line's selectors, as `report --select` reads them. The original is plugins/filter.

import { printable } from "page/widgets/format.js";

/** @typedef {(string | typeof ANY_TEXT | typeof ANY_CHARACTER)[]} Glob */
const ANY_TEXT = 0;
const ANY_CHARACTER = 1;

/** These have so many actions that no wildcard stands for them. */
export const NAMED_KINDS = ["fn", "fold", "py"];

/**
 * @param {Glob} glob
 * @param {string} text
 */
function matches(glob, text) {
  if (glob.length === 1 && glob[0] === ANY_TEXT) return true;
  const characters = [...text];
  let [part, at, star, resume] = [0, 0, -1, 0];
  while (at < characters.length) {
    if (glob[part] === ANY_TEXT) {
      star = part++;
      resume = at;
    } else if (glob[part] === ANY_CHARACTER || glob[part] === characters[at]) {
      part++;
      at++;
    } else if (star < 0) {
      return false;
    } else {
      part = star + 1;
      at = ++resume;
    }
  }
  while (glob[part] === ANY_TEXT) part++;
  return part === glob.length;
}

/**
 * Reads a glob up to the first of `ends` that is not escaped, and returns it with the rest.
 * @param {string} text
 * @param {string} ends
 * @returns {[Glob, string]}
 */
function readGlob(text, ends) {
  const characters = [...text];
  /** @type {Glob} */
  const glob = [];
  let at = 0;
  for (; at < characters.length && !ends.includes(characters[at]); at++) {
    const character = characters[at];
    if (character === "\\" && ++at === characters.length) {
      throw new Error("it ends in a backslash; write \\\\ for a real one");
    }
    glob.push(character === "*" ? ANY_TEXT : character === "?" ? ANY_CHARACTER : characters[at]);
  }
  return [glob, characters.slice(at).join("")];
}

/** @param {Glob} glob */
const lowered = (glob) =>
  glob.flatMap(
    (part) => /** @type {Glob} */ (typeof part === "string" ? [...part.toLowerCase()] : [part]),
  );

/**
 * Takes `kind:` off the front. The `::` of a C++ name ends no kind.
 * @param {string} text
 * @returns {[Glob, string]}
 */
function readKind(text) {
  const [kind, rest] = text.startsWith("~") ? [[], text] : readGlob(text, ":@#/");
  return kind.length > 0 && /^:(?!:)/.test(rest)
    ? [lowered(kind), rest.slice(1)]
    : [[..."pass"], text];
}

/**
 * Every name of an action, whole and with each leading C++ namespace taken off.
 * @param {Action} action
 */
function spellings(action) {
  return [action.name, ...action.aliases].flatMap((name) => {
    const all = [name];
    for (let at = 0, depth = 0, last = name.lastIndexOf("::"); at <= last; at++) {
      depth += Number("<({".includes(name[at])) - Number(">)}".includes(name[at]));
      if (depth === 0 && name.startsWith("::", at)) all.push(name.slice(at + 2));
    }
    return all;
  });
}

/**
 * `ns::f` for the demangled `ns::f(int) const`.
 * @param {string} unit
 */
function withoutParameters(unit) {
  for (let at = unit.length - 1, depth = 0; at >= 0; at--) {
    depth += Number(unit[at] === ")") - Number(unit[at] === "(");
    if (unit[at] === "(" && depth === 0) return unit.slice(0, at);
  }
  return unit;
}

/** @param {string} pattern */
function readRegex(pattern) {
  if (!pattern) throw new Error("the regex after ~ is missing");
  if (/\(\?<?[=!]|\\[1-9]/.test(pattern.replace(/\\\D/g, ""))) {
    throw new Error("the command line's regexes have no look-around or back-references");
  }
  if (/\[:\^?[a-z]+:\]\]|\\[Az<>]/.test(pattern.replaceAll("\\\\", ""))) {
    throw new Error("a browser reads this regex differently; write it with ^, $, \\b and ranges");
  }
  try {
    return new RegExp(pattern, "i");
  } catch {
    throw new Error("it is no regex; mend it, or drop ~ to use a glob");
  }
}

export class Selector {
  /**
   * Throws the reason why the text is no selector.
   * @param {string} text
   */
  constructor(text) {
    this.text = text;
    this.excludes = text.startsWith("!");
    const body = text.slice(Number(this.excludes));
    const [kind, afterKind] = readKind(body);
    this.kind = kind;
    this.regex = afterKind.startsWith("~") ? readRegex(afterKind.slice(1)) : null;
    const [name, afterName] = this.regex ? [[], ""] : readGlob(afterKind, "@#/");
    if (!this.regex && name.length === 0) {
      throw new Error("a name is missing; * matches any, and \\/ is a slash within a name");
    }
    this.name = lowered(name);
    const [unit, rest] = afterName.startsWith("@")
      ? readGlob(afterName.slice(1), "#/")
      : [null, afterName];
    if (rest)
      throw new Error("a report has no run numbers or nesting; use # and / with actprof run");
    this.unit = unit;
    /** As they were written, the second with its `@`. */
    this.actionText = body.slice(0, body.length - afterName.length);
    this.unitText = afterName;
  }

  /** @param {Action} action */
  matchesAction(action) {
    const hasWildcard = this.kind.some((part) => typeof part !== "string");
    if (hasWildcard && NAMED_KINDS.includes(action.kind)) return false;
    return (
      matches(this.kind, action.kind.toLowerCase()) &&
      spellings(action).some(
        (name) => this.regex?.test(name) ?? matches(this.name, name.toLowerCase()),
      )
    );
  }

  /** @param {string} unit */
  matchesUnit(unit) {
    if (!this.unit || matches(this.unit, unit)) return true;
    return unit.includes("(") && matches(this.unit, withoutParameters(unit));
  }
}

/**
 * What to write after `@` to select a unit.
 * @param {string} unit
 */
export const printUnit = (unit) => printable(unit.replace(/[\\*?@#/]/g, "\\$&"));

/**
 * The selector for an action.
 * @param {{kind: string, name: string}} action
 */
export function printAction({ kind, name }) {
  const colon = name.indexOf(":");
  // Only a name's first colon can be taken for the end of a kind.
  const endsKind = colon === 0 || (colon > 0 && kind === "pass" && name[colon + 1] !== ":");
  const escaped = printUnit(name).replace(/^[!~]/, "\\$&");
  return printKind(kind) + ((endsKind ? escaped.replaceAll(":", "\\:") : escaped) || "~^$");
}

/** @param {string} kind */
export function printKind(kind) {
  return kind === "pass" ? "" : `${printUnit(kind).replace(/^[!~]|:/g, "\\$&") || "*"}:`;
}
