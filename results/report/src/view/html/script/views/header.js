// What the page is of, and all that a reader must know before trusting it.

import { shellLine } from "page/data/commands.js";
import { page } from "page/data/result.js";
import { byId, element, fill } from "page/widgets/dom.js";

export function drawHeader() {
  document.title = `actprof: ${page.title}`;
  fill(byId("title"), page.title).className = page.tone;
  fill(byId("totals"), ...page.totals.map((line) => element("p", {}, element("b", {}, line))));
  const levels = Object.entries({ error: page.errors, warning: page.warnings, note: page.notes });
  const doubts = levels.flatMap(([level, texts]) =>
    texts.map((text) => element("li", { class: level }, element("b", {}, level), text)),
  );
  fill(byId("doubts"), ...doubts);
  const sources = page.sources.map(({ label, command, facts }) => {
    const summary = element(
      "summary",
      {},
      element("b", {}, label),
      element("code", {}, shellLine(command)),
    );
    const list = facts.flatMap(([name, value]) => [
      element("dt", {}, name),
      element("dd", {}, value),
    ]);
    return element("details", {}, summary, element("dl", {}, ...list));
  });
  fill(byId("sources"), ...sources);
}
