// The page by keyboard, in both colour schemes, and at the widths of a phone and of a desktop.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./browser.mjs";
import { row, save, saveCompile } from "./results.mjs";

const same = assert.deepEqual;
saveCompile("a");
const long = "a_long_name_".repeat(20);
for (const [dir, samples] of [
  ["base", 2_280_000_228],
  ["new", 3_987_654_321],
]) {
  const metrics = { samples, wall_ns: 5e11, self_wall_ns: 4e11, alloc_count: samples };
  const actions = [
    row(long, long, metrics, { runs: 228 }),
    row("cse", "f", { ...metrics, samples: 228 }),
  ];
  const stacks = [
    `[pass] ${long};[unit] ${long};${long}a;${long}b ${samples}`,
    "[pass] cse;[unit] f;run 228",
  ];
  save(dir, `${long}.c`, actions, { stacks, warnings: [long] });
}

test("keys alone lead from an action to a function and back, and the focus is never lost", async () => {
  const page = await open(["report", "a"]);
  const tabTo = async (wanted) => {
    for (let presses = 0; (await page.focus()) !== wanted; presses++) {
      assert.ok(presses < 40, `Tab never reaches ${wanted}`);
      await page.press("Tab");
    }
  };
  await tabTo("actions: gvn");
  await page.press("ArrowDown", "Enter");
  same([await page.focus(), await page.texts(".chip code")], ["actions: cse", ["cse"]]);
  await tabTo("functions: hash");
  await page.press("Space");
  same(await page.focus(), "functions: hash");
  await tabTo("callers: simplify");
  await page.press("Enter");
  same(await page.focus(), "symbol-facts: simplify");
  await tabTo("flame:");
  await page.press("ArrowDown", "ArrowDown", "ArrowDown");
  same(await page.text("#readout"), "15 samples, 75.0% of the selection hash");
  await page.press("Enter", "Space");
  same([await page.focus(), await page.texts(".chip code")], ["flame:", ["cse", "hash"]]);
  await page.press("/");
  await tabTo("chips: action\ncse\n×");
  await page.press("Enter");
  same([await page.focus(), await page.texts(".chip code")], ["selector:", ["hash"]]);
  await page.press("Escape");
  same(await page.texts(".chip"), []);
});

test("Tab goes from view to view, and the arrows reach a list's headings", async () => {
  const page = await open(["report", "a"]);
  await page.tab.focus("#actions .row");
  const views = [];
  while (views.at(-1) !== "flame" && views.length < 8) {
    await page.press("Tab");
    views.push((await page.focus()).split(":")[0]);
  }
  same(views, ["units", "functions", "callers", "flame"]);
  await page.tab.focus("#actions .row");
  await page.press("ArrowUp", "Enter");
  same((await page.lines("actions"))[0], "cse");
});

test("a click keeps the focus on what was clicked, and that stays under the pointer", async () => {
  const page = await open(["report", "a"]);
  for (const [query, name] of [
    ["#actions .row", "gvn"],
    ["#units .row", "g"],
    ["#functions .row", "hash"],
    ["#units .head button", "unit"],
    ["#rerun .segments button", "count"],
    [".tile", "wall"],
  ]) {
    await page.click(query, name);
    await page.settle();
    const isUnder = await page.tab.$eval(":focus", (node) => node.matches(":hover"));
    assert.ok(isUnder && (await page.focus()).includes(`: ${name}`), query);
  }
});

test("a click on a frame zooms to it", async () => {
  const page = await open(["report", "a"]);
  await (await page.tab.$("#flame")).click({ offset: { x: 20, y: 28 } });
  same(await page.text("#readout"), "45 samples, 45.0% of the selection inline");
  await page.click("#flame-tools button", "Select this action");
  same(await page.text("#flame-caption"), "100% = 45 samples, for inline, with the actions inside");
});

/** The numbers of which a part is cut off, or out of the window. */
function clipped() {
  const numbers = [...document.querySelectorAll(".number, .tile b, .step b, #readout b")];
  const isCut = (node) => {
    const range = document.createRange();
    range.selectNodeContents(node);
    const text = range.getBoundingClientRect();
    const boxes = [node, node.closest(".grid, .card, .tile"), document.documentElement];
    const isBroken = node.matches(".number, .tile b") && text.height > 30;
    return (
      isBroken ||
      boxes.some((box) => {
        const { left, right } = box.getBoundingClientRect();
        return text.left < left - 0.5 || text.right > right + 0.5;
      })
    );
  };
  const { scrollWidth, clientWidth } = document.documentElement;
  const cut = numbers.filter((node) => node.checkVisibility() && isCut(node));
  return [...cut.map((node) => node.innerText), ...(scrollWidth > clientWidth ? ["the page"] : [])];
}

for (const [words, titles] of [
  [
    ["report", "a", "new"],
    ["share", "samples"],
  ],
  [
    ["diff", "base", "new", "--max=samples=1%"],
    ["base", "new", "change", "% of base"],
  ],
]) {
  test(`${words[0]} cuts and hides no number at any width`, async () => {
    const page = await open(words);
    await page.pick("actions", long);
    for (const width of [390, 600, 820, 1024, 1280, 1920]) {
      await page.tab.setViewport({ width, height: 900 });
      await page.settle();
      same(await page.tab.evaluate(clipped), [], `at ${width}`);
      const [first] = await page.rows("actions");
      assert.ok(
        titles.every((title) => /\d/.test(first[title])),
        `at ${width}`,
      );
      assert.ok(
        await page.tab.$eval("#actions .name", (name) => name.offsetWidth > 50),
        `at ${width}`,
      );
    }
  });
}

/** The lightness of the page, and the lowest contrast of its texts as WCAG measures it. */
function contrast() {
  const luminance = (colour) => {
    const [red, green, blue] = colour
      .match(/[\d.]+/g)
      .map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const ground = luminance(getComputedStyle(document.querySelector(".card")).backgroundColor);
  const texts = [
    ...document.querySelectorAll("h1 span, h2, .name, .number, .mark, .caption, .faint, input"),
  ];
  const ratios = texts.map((node) => luminance(getComputedStyle(node).color) / ground);
  return [
    ground > 0.5 ? "light" : "dark",
    ratios.every((ratio) => Math.max(ratio, 1 / ratio) >= 4.5),
  ];
}

test("it follows the colour scheme, and every text can be read", async () => {
  for (const scheme of ["light", "dark"]) {
    const page = await open(["diff", "base", "new", "--max=samples=1%"], { scheme });
    same(await page.tab.evaluate(contrast), [scheme, true]);
  }
});

test("the keys reach frames that are deeper than the flamegraph's window", async () => {
  const frames = Array.from({ length: 60 }, (_, depth) => `deep${depth}`);
  const stacks = [`[pass] cse;[unit] f;${frames.join(";")} 1`];
  save("deep", "a.c", [row("cse", "f", { samples: 1 })], { stacks });
  const page = await open(["report", "deep"]);
  await page.tab.focus("#flame");
  for (const _ of ["cse", ...frames]) {
    await page.press("ArrowDown");
    await page.settle();
  }
  same(await page.text("#readout code"), "deep59");
  assert.ok(await (await page.tab.$("#cursor")).isIntersectingViewport());
});
