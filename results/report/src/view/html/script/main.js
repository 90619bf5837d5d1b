// Draws the page, and draws it again whenever the selection changes.

import { counts, isDiff } from "page/data/result.js";
import { readAddress, state } from "page/state.js";
import { drawFindings } from "page/views/findings.js";
import { drawFlamegraph } from "page/views/flamegraph.js";
import { drawFunctions } from "page/views/functions.js";
import { drawHeader } from "page/views/header.js";
import { drawPlaces } from "page/views/places.js";
import { drawRerun } from "page/views/rerun.js";
import { drawSizes } from "page/views/sizes.js";
import { drawSummary } from "page/views/summary.js";
import { drawToolbar } from "page/views/toolbar.js";
import { drawVerdict } from "page/views/verdict.js";
import { byId, keepingFocus } from "page/widgets/dom.js";

const VIEWS = [
  drawToolbar,
  drawSummary,
  drawPlaces,
  drawFindings,
  drawFunctions,
  drawFlamegraph,
  drawSizes,
  drawRerun,
];

document.body.classList.toggle("diff", isDiff);
drawHeader();
if (counts.action > 0) {
  byId("views").hidden = false;
  if (isDiff) drawVerdict();
  state.draw = () =>
    keepingFocus(() => {
      for (const draw of VIEWS) draw();
    });
  addEventListener("popstate", readAddress);
  readAddress();
} else {
  byId("nothing").hidden = false;
}
byId("loading").remove();
