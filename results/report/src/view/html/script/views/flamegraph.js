// The flamegraph of the selection, for the mouse and for the keyboard.

import { byNode } from "page/data/calls.js";
import { nameOf, placeOf, titleOf } from "page/data/names.js";
import { isDiff, profileOf } from "page/data/result.js";
import { choose, set, state } from "page/state.js";
import { describeStacks } from "page/views/functions.js";
import { button, byId, element, fill } from "page/widgets/dom.js";
import { layOut, paint, ROW_HEIGHT } from "page/widgets/flame.js";
import { amount, change, growth, printable, quantity, share, toneOf } from "page/widgets/format.js";

/** @import { Profile } from "page/data/profile.js" */
/** @import { Frame } from "page/widgets/flame.js" */

/** The rows out of sight are painted once the reader scrolls. Zooming shows those below the last. */
const FIRST_ROWS = 28;
const ALL_ROWS = 200;

const canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));
const dark = matchMedia("(prefers-color-scheme: dark)");
const { fontFamily } = getComputedStyle(canvas);

/** @type {{profile: Profile, series: Series, rows: Frame[][], zoom: number} | null} */
let shown = null;
/** The node that the keys move. */
let cursor = 0;
let isDark = dark.matches;
let width = 0;
let isScrolled = false;

/**
 * @param {Profile} profile
 * @param {number} node
 */
function nameAt({ label, functions }, node) {
  if (node === 0) return "all";
  return label[node] < 0 ? nameOf("action", ~label[node]) : printable(functions[label[node]].short);
}

/**
 * @param {Profile} profile
 * @param {Series} series
 * @param {number} node
 */
function colourAt({ label, functions }, series, node) {
  const shade = (/** @type {number} */ hue, /** @type {number} */ strength) =>
    `hsl(${hue} ${isDark ? `${62 * strength}% ${23 + 12 * strength}%` : `${92 * strength}% ${90 - 17 * strength}%`})`;
  if (node > 0 && label[node] === state.choice.symbol && label[node] >= 0) return shade(275, 1);
  if (isDiff) {
    const [base, now] = series.map((side) => side[node]);
    return shade(now > base ? 4 : 150, Math.abs((now - base) / Math.max(base, now)) ** 0.3);
  }
  if (node === 0) return shade(0, 0);
  if (label[node] < 0) return shade(215, 0.9);
  return shade(
    (isDark ? 10 : 18) + ((label[node] * 11) % 25),
    functions[label[node]].inlined ? 0.55 : 0.9,
  );
}

/** @param {Frame} frame */
function point(frame) {
  if (!shown) return;
  const { profile, series } = shown;
  const { metric } = state.choice;
  const [base, now] = series.map((side) => side[frame.node]);
  const symbol = frame.node > 0 ? profile.functions[profile.label[frame.node]] : undefined;
  const numbers = isDiff
    ? `${amount(base, metric)} → ${quantity(now, metric)}, ${change(now - base, metric)}` +
      (base > 0 ? ` (${growth((now - base) / base)} of base)` : " (new)")
    : `${quantity(base, metric)}, ${share(base, series[0][0])} of the selection`;
  fill(
    byId("readout"),
    element("b", { class: isDiff ? toneOf(now - base) : "" }, numbers),
    element("code", {}, nameAt(profile, frame.node)),
    symbol &&
      element("span", { class: "faint" }, placeOf(symbol) + (symbol.inlined ? ", inlined" : "")),
  );
  canvas.title = symbol ? printable(symbol.name) : "";
  const box = {
    left: frame.x,
    top: frame.depth * ROW_HEIGHT,
    width: Math.max(frame.width - 1, 2),
    height: ROW_HEIGHT - 1,
  };
  for (const [name, pixels] of Object.entries(box))
    byId("cursor").style.setProperty(name, `${pixels}px`);
}

function frameOfCursor() {
  const frames = shown?.rows.flat() ?? [];
  return (
    frames.find(({ node }) => node === cursor) ?? frames.find(({ node }) => node === shown?.zoom)
  );
}

/** @param {MouseEvent} event */
function frameUnder({ offsetX, offsetY }) {
  const row = shown?.rows[Math.floor(offsetY / ROW_HEIGHT)];
  return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width);
}

/** @param {number} node */
function zoomTo(node) {
  set("flame.zoom", node ? String(node) : "", true);
  byId("flame-scroll").scrollTop = 0;
}

/** @param {number} node */
function select(node) {
  const label = shown?.profile.label[node] ?? 0;
  if (node > 0) choose(label < 0 ? { action: ~label } : { symbol: label });
}

canvas.onclick = (/** @type {MouseEvent} */ event) => {
  const frame = frameUnder(event);
  if (frame) zoomTo(frame.node);
};
canvas.onmousemove = canvas.onmouseleave = (/** @type {MouseEvent} */ event) => {
  const frame = frameUnder(event) ?? frameOfCursor();
  if (frame) point(frame);
};
canvas.onkeydown = (/** @type {KeyboardEvent} */ event) => {
  const frame = frameOfCursor();
  if (!shown || !frame || event.altKey || event.ctrlKey || event.metaKey) return;
  const { rows, profile, zoom } = shown;
  const row = rows[frame.depth];
  /** @type {Record<string, Frame | undefined>} */
  const moves = {
    ArrowLeft: row[row.indexOf(frame) - 1],
    ArrowRight: row[row.indexOf(frame) + 1],
    ArrowUp: rows[frame.depth - 1]?.find(
      ({ node, isAbove }) => isAbove || node === profile.parent[frame.node],
    ),
    ArrowDown: rows[frame.depth + 1]?.find(
      ({ node }) => frame.isAbove || profile.parent[node] === frame.node,
    ),
  };
  if (event.key in moves) {
    const next = moves[event.key] ?? frame;
    cursor = next.node;
    point(next);
    byId("cursor").scrollIntoView({ block: "nearest" });
  } else if (event.key === "Enter") zoomTo(frame.node);
  else if (event.key === " ") select(frame.node);
  else if (event.key === "Escape" && zoom) zoomTo(0);
  else return;
  event.preventDefault();
};

/**
 * @param {Profile} profile
 * @param {number} zoom
 * @param {number} side
 */
function drawTools(profile, zoom, side) {
  const sides = ["base", "new"].map((name, at) =>
    button(
      `width ${name}`,
      { "aria-pressed": at === side },
      () => set("flame.side", at ? "" : name, true),
      name,
    ),
  );
  const noun = profile.label[zoom] < 0 ? "action" : "function";
  fill(
    byId("flame-tools"),
    zoom > 0 &&
      button("select frame", { class: "action" }, () => select(zoom), `Select this ${noun}`),
    zoom > 0 && button("reset zoom", { class: "action" }, () => zoomTo(0), "Reset zoom"),
    isDiff &&
      element("div", { class: "segments", role: "group", "aria-label": "Widths" }, ...sides),
  );
}

export function drawFlamegraph() {
  const { choice, settings } = state;
  const profile = profileOf(choice.metric);
  byId("flamegraph").hidden = !profile;
  const lastZoom = shown?.zoom;
  shown = null;
  if (!profile) return;
  const series = byNode(profile, choice);
  // Widths are those of one side, so that what was removed does not swell the whole.
  const side = settings.get("flame.side") === "base" ? 0 : series.length - 1;
  const amounts = series[side];
  const wanted = Number(settings.get("flame.zoom"));
  const zoom = amounts[wanted] > 0 ? wanted : 0;
  const whole = `${quantity(amounts[0], choice.metric)}${isDiff ? ` in ${side ? "new" : "base"}` : ""}`;
  const subject = describeStacks(profile, choice);
  const isSampled = profile.hasCallers && !profile.isEstimated;
  const advice = isSampled ? " A short action needs --repeat or --frequency." : "";
  const estimates = profile.isEstimated ? ". The widths of functions are estimates" : "";
  const caption = `100% = ${whole}, for ${subject}${isDiff ? ". Red grew, green shrank" : ""}${estimates}`;
  fill(
    byId("flame-caption"),
    amounts[0] > 0 ? caption : `No ${titleOf(choice.metric)} for ${subject}.${advice}`,
  );
  drawTools(profile, zoom, side);
  byId("flame-body").hidden = amounts[0] <= 0;
  if (amounts[0] <= 0) return;
  if (zoom !== lastZoom) cursor = zoom;
  width ||= canvas.clientWidth;
  shown = {
    profile,
    series,
    zoom,
    rows: layOut(profile, amounts, zoom, width, isScrolled ? ALL_ROWS : FIRST_ROWS),
  };
  paint(canvas, shown.rows, {
    font: `11.5px ${fontFamily}`,
    ink: isDark ? "#f2f4f8" : "#1b2330",
    name: (node) => nameAt(profile, node),
    colour: (node) => colourAt(profile, series, node),
  });
  point(frameOfCursor() ?? shown.rows[0][0]);
}

byId("flame-scroll").onscroll = () => {
  const wasScrolled = isScrolled;
  isScrolled = byId("flame-scroll").scrollTop > 0;
  if (isScrolled && !wasScrolled) state.draw();
};
dark.onchange = () => {
  isDark = dark.matches;
  state.draw();
};
new ResizeObserver(([{ contentRect }]) => {
  if (contentRect.width === 0 || Math.abs(contentRect.width - width) < 1) return;
  width = contentRect.width;
  requestAnimationFrame(() => state.draw());
}).observe(byId("flame-scroll"));
