// How to get back from the page to the compiler: commands, and the reproducers that were saved.

import { plainFlag, reportCommand, runCommand, shellLine } from "page/data/commands.js";
import { nameOf } from "page/data/names.js";
import { counter, hasSeveralFiles, page } from "page/data/result.js";
import { TAKEN, verdicts } from "page/data/selection.js";
import { total } from "page/data/sums.js";
import { set, state } from "page/state.js";
import { button, byId, copyButton, element, fill } from "page/widgets/dom.js";
import { counted, printable } from "page/widgets/format.js";

const MOST_REPRODUCERS = 6;

/** @type {Record<string, (choice: Choice) => string>} */
const PURPOSES = {
  measure: (choice) => runCommand(choice, choice.metric.rerun ?? plainFlag("--time")),
  sample: (choice) => runCommand(choice, plainFlag("--flamegraph")),
  count: (choice) => runCommand(choice, plainFlag("--instructions")),
  "save IR": (choice) => runCommand(choice, plainFlag("--dump")),
  debug: (choice) => runCommand(choice, plainFlag("--break")),
  print: reportCommand,
};

/**
 * @param {string} key
 * @param {string} line
 */
const command = (key, line) =>
  element(
    "div",
    { class: "command" },
    element("code", {}, line),
    copyButton(key, "Copy", () => line),
  );

function drawCommand() {
  const { choice, settings } = state;
  const chosen =
    Object.keys(PURPOSES).find((name) => name === settings.get("rerun.to")) ?? "measure";
  const purposes = Object.keys(PURPOSES).map((name) =>
    button(`rerun ${name}`, { "aria-pressed": name === chosen }, () => set("rerun.to", name), name),
  );
  const line = PURPOSES[chosen](choice);
  const wider = [
    choice.file >= 0 && hasSeveralFiles && "file",
    choice.symbol >= 0 && "native function",
  ].filter(Boolean);
  fill(
    byId("rerun"),
    element(
      "header",
      {},
      element("h2", {}, "Rerun this selection"),
      element("div", { class: "segments", role: "group", "aria-label": "Purpose" }, ...purposes),
    ),
    line
      ? command("copy command", line)
      : element("p", { class: "faint" }, "Nothing is selected, or no command was stored."),
    line &&
      wider.length > 0 &&
      element("p", { class: "faint" }, `It is not narrowed to the picked ${wider.join(" or ")}.`),
    line &&
      chosen !== "print" &&
      counter("skipped") &&
      element(
        "p",
        { class: "faint" },
        "This result skipped some actions. Add the same --skip to get the same compile.",
      ),
  );
}

function drawReproducers() {
  const { choice } = state;
  const bits = verdicts(choice.selectors);
  const selected = page.reproducers.filter(
    ({ action, unit }) =>
      bits[action][unit] === TAKEN &&
      [-1, action].includes(choice.action) &&
      [-1, unit].includes(choice.unit),
  );
  if (selected.length > 1) {
    const [costs] = total({ ...choice, symbol: -1 }, "unit").slice(-1);
    selected.sort((a, b) => (costs[b.unit] || 0) - (costs[a.unit] || 0));
  }
  const entries = selected.slice(0, MOST_REPRODUCERS).map(({ action, unit, folder, files }, at) => {
    const about = `${nameOf("action", action)} on ${nameOf("unit", unit)}: ${printable(files.join(", "))}`;
    const path = files.includes("rerun") ? `${folder}/rerun` : folder;
    return element(
      "div",
      {},
      element("p", { class: "faint" }, about),
      command(`reproducer ${at}`, shellLine([path])),
    );
  });
  const more = selected.length - entries.length;
  byId("reproducers").hidden = page.reproducers.length === 0;
  fill(
    byId("reproducers"),
    element("h2", {}, "Reproducers"),
    ...entries,
    more > 0 &&
      element("p", { class: "faint" }, `And ${counted(more, "other")}; pick an action or a unit.`),
    selected.length === 0 && element("p", { class: "faint" }, "None was saved for this selection."),
  );
}

export function drawRerun() {
  drawCommand();
  drawReproducers();
}
