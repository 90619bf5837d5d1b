// The page of a history: a chart for the whole compile and one for each action. It imports nothing,
// since history/page.rs puts it into the page as it is.

/**
 * @typedef {{hash: string, subject: string, time: number, breakReason: string | null}} Commit
 * @typedef {{name: string, values: (number | null)[]}} Course
 * @typedef {object} Move
 * @property {boolean} isDrift
 * @property {number} from The index of a commit, as `to` is.
 * @property {number} to
 * @property {string} commits
 * @property {string} action
 * @property {string} change
 * @property {boolean} isGrowth
 * @property {string} cause
 * @property {number} comparison
 * @typedef {object} Data
 * @property {string} title
 * @property {string[]} notes
 * @property {string} metric
 * @property {Measure} measure
 * @property {Commit[]} commits
 * @property {(number | null)[]} total
 * @property {Course[]} actions
 * @property {Move[]} moves
 * @property {{table: string, page: string | null}[]} comparisons A page is gzip in base64.
 */

const MOST_CHARTS = 24;
/** A chart spans at least this part of its values, so that noise looks as small as it is. */
const LEAST_RANGE = 0.02;
const MARGIN = { left: 64, right: 10, top: 10, bottom: 20 };

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");

/**
 * @param {string} tag With `svg:` before it for a shape.
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function make(tag, attributes, ...children) {
  const node = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/** @param {number} value */
function amount(value) {
  if (data.measure === "time") return `${(value / 1e6).toPrecision(4)} ms`;
  const number = value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });
  return data.measure === "bytes" ? `${value.toLocaleString("en")} B` : number.replace(/B$/, "G");
}

const dayOf = (/** @type {Commit} */ { time }) => new Date(time * 1000).toLocaleDateString("sv");

/** @param {Move} move */
async function open(move) {
  const { table, page } = data.comparisons[move.comparison];
  const subject = move.isDrift ? "drift" : data.commits[move.to].subject;
  byId("subject").textContent = `${move.commits} ${subject}`;
  if (page) {
    const packed = new Blob([Uint8Array.from(atob(page), (byte) => byte.charCodeAt(0))]).stream();
    const html = await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).text();
    const src = URL.createObjectURL(new Blob([html], { type: "text/html" }));
    byId("compared").replaceChildren(make("iframe", { src, title: "The comparison" }));
  } else {
    byId("compared").replaceChildren(make("pre", {}, table));
  }
  /** @type {HTMLDialogElement} */ (byId("comparison")).showModal();
}

/**
 * @param {Course} course
 * @param {Move[]} moves
 * @param {number} width
 * @param {number} height
 */
function chart({ name, values }, moves, width, height) {
  const known = values.filter((value) => value !== null);
  const [least, most] = [Math.min, Math.max].map((pick) => known.reduce((a, b) => pick(a, b)));
  const padding = Math.max(0, Math.abs(most) * LEAST_RANGE - (most - least)) / 2 || Number(!most);
  const [low, high] = [least - padding, most + padding];
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const step = (right - MARGIN.left) / Math.max(values.length - 1, 1);
  const x = (/** @type {number} */ at) => MARGIN.left + at * step;
  const y = (/** @type {number} */ value) =>
    bottom - ((value - low) / (high - low)) * (bottom - MARGIN.top);

  const path = values.map((value, at) => {
    if (value === null) return "";
    const isJoined = at > 0 && values[at - 1] !== null && !data.commits[at].breakReason;
    return `${isJoined ? "L" : "M"}${x(at).toFixed(1)} ${y(value).toFixed(1)}h0`;
  });
  const breaks = data.commits.flatMap(({ breakReason }, at) => {
    const place = { x1: x(at - 0.5), x2: x(at - 0.5), y1: MARGIN.top, y2: bottom };
    return breakReason ? [make("svg:line", { class: "break", ...place })] : [];
  });
  const marks = moves.toSorted((a, b) => Number(b.isDrift) - Number(a.isDrift));
  const shapes = marks.map((move) => {
    const look = { class: `mark${move.isGrowth ? " growth" : ""}` };
    const title = make("svg:title", {}, `${move.commits} ${move.action} ${move.change}`);
    const band = { x: x(move.from), width: x(move.to) - x(move.from), y: 0, height: bottom };
    const dot = { cx: x(move.to), cy: y(values[move.to] ?? values[move.from] ?? low), r: 5 };
    const shape = make(
      move.isDrift ? "svg:rect" : "svg:circle",
      { ...look, ...(move.isDrift ? band : dot) },
      title,
    );
    shape.addEventListener("click", () => open(move));
    return shape;
  });
  /** @type {[string, number, number, string][]} */
  const labels = [
    [amount(high), MARGIN.left - 8, MARGIN.top + 4, "end"],
    [amount(low), MARGIN.left - 8, bottom, "end"],
    [dayOf(data.commits[0]), MARGIN.left, height - 4, "start"],
    [dayOf(data.commits[values.length - 1]), right, height - 4, "end"],
  ];
  const picture = make(
    "svg:svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${name} over commits` },
    ...labels.map(([text, x, y, anchor]) =>
      make("svg:text", { x, y, "text-anchor": anchor }, text),
    ),
    ...breaks,
    make("svg:path", { class: "values", d: path.join("") }),
    ...shapes,
  );

  const readout = make("p", { class: "faint" });
  const describe = (/** @type {number} */ at) => {
    const [{ hash, subject, breakReason }, value] = [data.commits[at], values[at]];
    const words = [value === null ? "did not run" : amount(value), "at", hash, subject];
    readout.textContent = words.join(" ") + (breakReason ? ` (break: ${breakReason})` : "");
  };
  describe(values.length - 1);
  picture.addEventListener("pointermove", (event) => {
    const box = picture.getBoundingClientRect();
    const { clientX } = /** @type {PointerEvent} */ (event);
    const across = ((clientX - box.left) * width) / box.width;
    describe(Math.min(Math.max(Math.round((across - MARGIN.left) / step), 0), values.length - 1));
  });
  return make("figure", {}, make("figcaption", {}, make("b", {}, name)), picture, readout);
}

function drawMoves() {
  const row = (/** @type {string} */ tag, /** @type {(Node | string)[]} */ cells) =>
    make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  const moves = data.moves.map((move) => {
    const button = make("button", {}, move.isDrift ? "drift" : "step");
    button.addEventListener("click", () => open(move));
    const change = make("b", { class: move.isGrowth ? "bad" : "good" }, move.change);
    const subject = move.isDrift ? "" : data.commits[move.to].subject;
    const code = [move.commits, move.action, move.cause].map((text) => make("code", {}, text));
    return { at: move.to, cells: [button, code[0], change, code[1], code[2], subject] };
  });
  const breaks = data.commits.flatMap(({ hash, subject, breakReason }, at) =>
    breakReason
      ? [{ at, cells: ["break", make("code", {}, hash), "", "", breakReason, subject] }]
      : [],
  );
  const rows = [...moves, ...breaks].sort((a, b) => b.at - a.at);
  byId("moves").hidden = rows.length === 0;
  byId("moves").append(
    row("th", ["", "commit", "change", "action", "cause", "subject"]),
    ...rows.map(({ cells }) => row("td", cells)),
  );
}

/** The actions that moved come first, and then the costliest. */
function drawActions() {
  const text = /** @type {HTMLInputElement} */ (byId("find")).value.toLowerCase();
  const movesOf = (/** @type {Course} */ { name }) => data.moves.filter((at) => at.action === name);
  const latest = (/** @type {Course} */ { values }) => values.findLast((at) => at !== null) ?? null;
  const found = data.actions
    .filter((action) => action.name.toLowerCase().includes(text) && latest(action) !== null)
    .sort((a, b) => movesOf(b).length - movesOf(a).length || (latest(b) ?? 0) - (latest(a) ?? 0));
  const shown = found.slice(0, MOST_CHARTS);
  byId("shown").textContent = `${shown.length} of ${data.actions.length} actions`;
  byId("charts").replaceChildren(...shown.map((at) => chart(at, movesOf(at), 440, 130)));
}

document.title = `actprof: ${data.title}`;
byId("title").textContent = data.title;
byId("notes").append(...data.notes.map((note) => make("li", {}, note)));
if (data.total.some((value) => value !== null)) {
  const total = { name: `${data.metric}, in all`, values: data.total };
  byId("total").append(chart(total, data.moves, Math.max(byId("total").clientWidth, 440), 220));
}
drawMoves();
drawActions();
byId("find").addEventListener("input", drawActions);

export {};
