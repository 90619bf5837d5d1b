// The selection and the metric, which hold for every view.

import { nameOf, titleOf } from "page/data/names.js";
import { page, profileOf } from "page/data/result.js";
import { selectedRows } from "page/data/selection.js";
import { printAction, Selector } from "page/data/selector.js";
import { choose, clear, completed, NOTHING, refusal, searches, state } from "page/state.js";
import { button, byId, copyButton, element, fill } from "page/widgets/dom.js";
import { printable } from "page/widgets/format.js";

const MOST_SUGGESTIONS = 1000;
const input = /** @type {HTMLInputElement} */ (byId("selector"));
const metrics = /** @type {HTMLSelectElement} */ (byId("metric"));

fill(metrics, ...page.metrics.map((metric) => element("option", {}, titleOf(metric))));
metrics.onchange = () => choose({ metric: page.metrics[metrics.selectedIndex] });
const suggestions = page.actions.slice(0, MOST_SUGGESTIONS).map(printAction);
fill(byId("suggestions"), ...suggestions.map((value) => element("option", { value })));
byId("share").append(copyButton("copy link", "Copy link", () => location.href));

input.onkeydown = (/** @type {KeyboardEvent} */ event) => {
  const { selectors } = state.choice;
  // What is pasted from a command line may still have its quotes.
  const text = input.value.trim().replace(/^(['"])(.+)\1$/, "$2");
  if (event.key !== "Enter" || event.isComposing || !text) return;
  if (refusal(text)) {
    fill(byId("problems"), refusal(text));
    return;
  }
  input.value = "";
  const typed = { selectors: completed([...new Set([...selectors, text])]) };
  // The picks stay, unless they would hide all that the selector adds.
  const hasRows = (/** @type {Choice} */ choice) =>
    selectedRows({ ...choice, selectors: [text] }).some((rows) => rows.length > 0);
  const isHidden =
    !text.startsWith("!") && !hasRows(state.choice) && hasRows({ ...state.choice, ...NOTHING });
  if (!isHidden) return choose(typed);
  const note = `'${printable(text)}' matches nothing in what was picked, so the picks were removed.`;
  choose({ ...NOTHING, ...typed }, [note]);
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement && event.target.value !== "";
  if (event.defaultPrevented || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") clear();
  if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    input.focus();
  }
});

/**
 * @param {string} noun
 * @param {string} name
 * @param {Partial<Choice>} without
 */
function chip(noun, name, without) {
  const attributes = { class: "chip", title: name, "aria-label": `Remove the ${noun} ${name}` };
  const parts = [element("span", { class: "faint" }, noun), element("code", {}, name), "×"];
  return button(`chip ${noun} ${name}`, attributes, () => choose(without), ...parts);
}

/**
 * Says which half of a selector finds nothing.
 * @param {string} text
 */
function idleness(text) {
  const selector = new Selector(text);
  const start = `'${printable(text)}' matches no`;
  if (page.actions.some((action) => selector.matchesAction(action))) {
    return page.units.some((unit) => selector.matchesUnit(unit))
      ? ""
      : `${start} unit; letter case matters there.`;
  }
  const part = text.replace(/^!|[*?]|@.*/g, "").toLowerCase();
  const near = suggestions.filter((name) => name.toLowerCase().includes(part)).slice(0, 3);
  const asUnit = page.units.includes(text) ? [`*@${printable(text)}`] : [];
  const advice = [...near, ...asUnit].join(" or ");
  return `${start} action; ${advice ? `did you mean ${advice}?` : "a name must match whole, and * matches any text."}`;
}

export function drawToolbar() {
  const { choice } = state;
  const symbol = profileOf(choice.metric)?.functions[choice.symbol];
  const picks = /** @type {Facet[]} */ (["action", "unit", "file"]).filter(
    (facet) => choice[facet] >= 0,
  );
  const chips = [
    ...choice.selectors.map((text) =>
      chip("select", printable(text), {
        selectors: choice.selectors.filter((other) => other !== text),
      }),
    ),
    ...picks.map((facet) => chip(facet, nameOf(facet, choice[facet]), { [facet]: -1 })),
    ...(symbol ? [chip("function", printable(symbol.short), { symbol: -1 })] : []),
  ];
  const end =
    chips.length > 0 || searches().length > 0
      ? button("clear", { class: "link" }, clear, "Clear")
      : element("span", { class: "faint" }, "Click any row to narrow every view to it.");
  fill(byId("chips"), ...chips, end);
  metrics.selectedIndex = page.metrics.indexOf(choice.metric);
  fill(
    byId("problems"),
    [...state.problems, ...choice.selectors.map(idleness)].filter(Boolean).join(" "),
  );
}
