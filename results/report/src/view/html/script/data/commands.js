// The commands that apply to a selection.

import { page, runs } from "page/data/result.js";
import { printAction, printKind, printUnit, Selector } from "page/data/selector.js";
import { own } from "page/data/sums.js";
import { printable } from "page/widgets/format.js";

/**
 * A flag that takes a selector and nothing else.
 * @param {string} flag
 * @returns {Rerun}
 */
export const plainFlag = (flag) => ({ flag, suffixes: [""], settings: [] });

/**
 * A word for a shell. What cannot be shown is spelt as its bytes, so that the word stays the same.
 * @param {string} word
 */
function quote(word) {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (printable(word) === word) return `'${word.replaceAll("'", "'\\''")}'`;
  const spelt = [...word].map((character) => {
    if (printable(character) === character) return character.replace(/['\\]/, "\\$&");
    const bytes = [...new TextEncoder().encode(character)];
    return bytes.map((byte) => `\\${byte.toString(8).padStart(3, "0")}`).join("");
  });
  return `$'${spelt.join("")}'`;
}

/** @param {string[]} words */
export const shellLine = (words) => words.map(quote).join(" ");

/**
 * Selectors for the actions and units of a choice. None can name a file or a native function.
 * @param {Choice} choice
 */
function selectorsFor(choice) {
  const present = own({ ...choice, symbol: -1 }, "action", runs);
  const actions = page.actions.filter((_, id) => present.some((side) => !Number.isNaN(side[id])));
  const kinds = new Set(actions.map(({ kind }) => `${printKind(kind)}*`));
  const [typed, scope] = [choice.selectors, page.scope].map((texts) =>
    texts.map((text) => new Selector(text)),
  );
  const widest = [...kinds].map((text) => new Selector(text));
  const unit = choice.unit < 0 ? null : page.units[choice.unit];
  const takers = [typed, scope, widest].find((selectors) => selectors.length > 0) ?? [];
  const taken = takers.flatMap((selector) => {
    const named = actions.filter((action) => selector.matchesAction(action));
    if (selector.excludes || named.length === 0) return [];
    if (unit !== null && !selector.matchesUnit(unit)) return [];
    const unitText = unit === null ? selector.unitText : `@${printUnit(unit)}`;
    // A regex takes the rest of its selector, so no unit can follow it.
    const needsNames =
      choice.action >= 0 || (selector.regex && unitText) || (typed.length > 0 && scope.length > 0);
    return (needsNames ? named.map(printAction) : [selector.actionText]).map(
      (name) => name + unitText,
    );
  });
  const exclusions = [...typed, ...scope].filter((selector) => selector.excludes);
  return taken.length > 0 ? [...new Set(taken), ...exclusions.map(({ text }) => text)] : [];
}

/**
 * @param {string} flag
 * @param {string[]} selectors
 */
const withFlag = (flag, selectors) =>
  selectors.flatMap((text) => (text.startsWith("-") ? [`${flag}=${text}`] : [flag, text]));

/**
 * Compiles again with a flag on the selection, into another folder so that this result stays.
 * @param {Choice} choice
 * @param {Rerun} rerun
 */
export function runCommand(choice, { flag, suffixes, settings }) {
  const { command, unitKind } = page.sources[page.sources.length - 1];
  const values = selectorsFor(choice).flatMap((text) =>
    text.startsWith("!") ? [text] : suffixes.map((suffix) => text + suffix),
  );
  const flags = withFlag(flag, values);
  if (flags.length === 0 || command.length === 0) return "";
  const unit = unitKind ? ["--unit", unitKind] : [];
  const start = ["actprof", "run", "-o", "actprof-rerun", ...unit];
  return shellLine([...start, ...flags, ...settings, "--", ...command]);
}

/**
 * Prints the selection from the stored result.
 * @param {Choice} choice
 */
export function reportCommand(choice) {
  const { folders } = page.sources[page.sources.length - 1];
  const flags = withFlag("--select", selectorsFor(choice));
  return flags.length > 0 ? shellLine(["actprof", "report", ...folders, ...flags]) : "";
}
