// Lays out and paints the frames of a flamegraph. docs/extending/architecture.md says why no library does.

/** @import { Profile } from "page/data/profile.js" */
/** @typedef {{node: number, depth: number, x: number, width: number, isAbove: boolean}} Frame */

export const ROW_HEIGHT = 19;
/** A frame narrower than so many pixels is drawn only after a zoom. */
const LEAST_WIDTH = 1.5;
const MOST_ANCESTORS = 6;
const TEXT_INSET = 4;

/**
 * The frames in rows from the top, with the widest of siblings first.
 * @param {Profile} profile
 * @param {Float64Array} amounts
 * @param {number} zoom
 * @param {number} width
 * @param {number} mostRows
 */
export function layOut(profile, amounts, zoom, width, mostRows) {
  const above = [];
  for (let node = zoom; node; node = profile.parent[node]) above.unshift(profile.parent[node]);
  above.splice(1, above.length - MOST_ANCESTORS);
  /** @type {Frame[][]} */
  const rows = [...above, zoom].map((node, depth) => [
    { node, depth, x: 0, width, isAbove: node !== zoom },
  ]);
  const scale = width / amounts[zoom];
  for (let depth = rows.length; depth < mostRows; depth++) {
    const row = rows[depth - 1].flatMap((parent) => {
      const children = profile
        .children(parent.node)
        .filter((node) => amounts[node] * scale >= LEAST_WIDTH);
      let end = parent.x;
      return children
        .sort((a, b) => amounts[b] - amounts[a] || a - b)
        .map((node) => {
          const frame = { node, depth, x: end, width: amounts[node] * scale, isAbove: false };
          end += frame.width;
          return frame;
        });
    });
    if (row.length === 0) break;
    rows.push(row);
  }
  return rows;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Frame[][]} rows
 * @param {{font: string, ink: string, name(node: number): string, colour(node: number): string}} style
 */
export function paint(canvas, rows, { font, ink, name, colour }) {
  const [width, height] = [rows[0][0].width, rows.length * ROW_HEIGHT];
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.height = `${height}px`;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = font;
  context.textBaseline = "middle";
  const characterWidth = context.measureText("m").width;
  for (const frame of rows.flat()) {
    const [left, top] = [Math.round(frame.x), frame.depth * ROW_HEIGHT];
    context.globalAlpha = frame.isAbove ? 0.6 : 1;
    context.fillStyle = colour(frame.node);
    context.fillRect(
      left,
      top,
      Math.max(Math.round(frame.x + frame.width) - left - 1, 1),
      ROW_HEIGHT - 1,
    );
    const room = Math.floor((frame.width - 2 * TEXT_INSET) / characterWidth);
    if (room < 3) continue;
    context.fillStyle = ink;
    context.fillText(
      shortened(name(frame.node), room),
      left + TEXT_INSET,
      top + ROW_HEIGHT / 2,
      frame.width - TEXT_INSET,
    );
  }
}

/**
 * Namespaces go first, since most frames share them.
 * @param {string} name
 * @param {number} room
 */
function shortened(name, room) {
  let text = name;
  while (text.length > room && /^\w+(<…>)?::./.test(text))
    text = text.slice(text.indexOf("::") + 2);
  return text.length > room ? `${text.slice(0, room - 1)}…` : text;
}
