// One selection and one metric hold for every view, and live in the address.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open, visit } from "./browser.mjs";
import { row, save, saveCompile } from "./results.mjs";

const same = assert.deepEqual;
saveCompile("a");
save("b", "src/b.c", [
  row("gvn", "f", { self_wall_ns: 30e6, wall_ns: 30e6, alloc_bytes: 100 }),
  row("process:cc", "src/b.c", { self_wall_ns: 20e6, wall_ns: 50e6, alloc_bytes: 1000 }),
]);

test("a picked unit changes the numbers of actions, functions and the flamegraph", async () => {
  const page = await open(["report", "a"]);
  same((await page.lines("actions", "samples")).slice(0, 2), ["gvn 70", "cse 20"]);
  await page.pick("units", "g");
  same(await page.lines("actions", "samples", "share"), [
    "cse 20 57.1%",
    "gvn 10 28.6%",
    "licm 5 14.3%",
  ]);
  same(await page.text("#actions .caption"), "100% = 35 samples, for all actions on g");
  same((await page.lines("functions", "self", "total"))[0], "hash 25 25");
  same(await page.text("#flame-caption"), "100% = 35 samples, for all actions on g");
  same(await page.text(".tile[aria-pressed=true]"), "samples 35 35.0% of all measured actions");
  await page.pick("actions", "gvn");
  same(await page.lines("functions", "self", "total"), ["hash 10 10", "run 0 10"]);
  same(await page.lines("units", "samples"), ["f 60", "g 10"]);
  same(
    await page.command("measure"),
    "actprof run -o actprof-rerun --flamegraph gvn@g -- cc -c src/a.c",
  );
});

test("a picked function shows who spends time in it, and recursion counts once", async () => {
  const page = await open(["report", "a"]);
  await page.pick("functions", "hash");
  same(await page.lines("actions", "samples"), ["gvn 50", "cse 15"]);
  same(await page.lines("callers", "samples"), ["walk 40", "simplify 15", "run 10"]);
  same(await page.texts(".tile b"), ["–", "65", "–", "–"]);
  await page.pick("callers", "walk");
  assert.ok((await page.lines("functions", "self", "total")).includes("walk 0 60"));
  same((await page.lines("callees", "samples")).sort(), ["hash 40", "number 20", "walk 40"]);
  same(await page.lines("units", "samples"), ["f 60"]);
  same(await page.text("#callees .caption"), "100% = 60 samples in this function");
});

test("a link and the back button restore the whole view", async () => {
  const page = await open(["report", "a"]);
  await page.select("*");
  await page.pick("actions", "gvn");
  const before = await page.text("main");
  await page.pick("functions", "walk");
  await page.click("#functions .head button", "total");
  await page.tab.focus("#flame");
  await page.press("ArrowDown", "ArrowDown", "Enter");
  const linked = await visit(await page.link());
  same(await linked.text("main"), await page.text("main"));
  assert.match(await linked.text("#flame-tools"), /Reset zoom/);
  const stale = await visit((await page.link()).replace("gvn", "gone"));
  assert.match(await stale.text("#problems"), /action 'pass:gone', which is not in this result/);
  await page.tab.bringToFront();
  await page.tab.goBack();
  await page.tab.goBack();
  same(await page.text("main"), before);
});

test("nested actions count once, and a share says what it is of", async () => {
  const page = await open(["report", "a", "b"]);
  await page.click(".tile", "wall");
  same(await page.lines("files", "self wall", "share"), [
    "src/a.c 200.00 ms 80.0%",
    "src/b.c 50.00 ms 20.0%",
  ]);
  same(await page.text("#files .caption"), "100% = 250.00 ms, for the whole compile");
  same((await page.lines("units", "self wall")).slice(0, 2), ["src/a.c 100.00 ms", "f 95.00 ms"]);
  await page.pick("files", "src/b.c");
  same(await page.lines("actions", "self wall", "share"), [
    "gvn 30.00 ms 60.0%",
    "process:cc 20.00 ms 40.0%",
  ]);
  await page.click(".tile", "alloc_bytes");
  same(await page.text(".tile[aria-pressed=true] b"), "1000 B");
  assert.match(await page.text("#units .caption"), /the inner one counts again/);
});

test("a metric shows no other metric's stacks, one format, and no 0 for what was not measured", async () => {
  const page = await open(["report", "a"]);
  await page.click(".tile", "alloc_bytes");
  same(await page.texts("#flame, #functions"), []);
  const unmeasured = ["inline –", "licm –", "process:cc –"];
  same(await page.lines("actions", "alloc_bytes"), [
    "gvn 3.00 MiB",
    "cse 120.56 KiB",
    ...unmeasured,
  ]);
  await page.click("#no-functions button", "Switch to samples");
  same((await page.lines("functions", "self"))[0], "hash 65");
});

test("report --select leaves the other rows and stacks out, and stays in the command", async () => {
  const page = await open(["report", "a", "--select=inline", "--select=cse"]);
  same(await page.lines("actions"), ["cse", "inline"]);
  same(
    await page.text("#flame-caption"),
    "100% = 65 samples, for all actions, with the actions inside",
  );
  same(await page.command("print"), "actprof report a --select inline --select cse");
});

test("excluding an outer action leaves the functions of those inside it", async () => {
  const page = await open(["report", "a"]);
  await page.select("!inline");
  same((await page.lines("functions", "self"))[0], "hash 65");
  assert.ok(!(await page.lines("functions")).includes("clone"));
});

test("picks stay or go with a word, and Clear leaves nothing in force", async () => {
  const page = await open(["report", "a"]);
  await page.pick("actions", "gvn");
  await page.select("*@g");
  same(await page.texts(".chip code"), ["*@g", "gvn"]);
  await page.pick("functions", "hash");
  await page.click(".tile", "alloc_bytes");
  assert.match(await page.text("#problems"), /not known for hash/);
  await page.click(".tile", "samples");
  same(await page.texts(".chip code"), ["*@g", "gvn", "hash"]);
  await page.select("cse");
  assert.match(await page.text("#problems"), /picks were removed/);
  await page.type("#actions input", "lic");
  await page.click("#chips button", "Clear");
  same([await page.texts(".chip"), (await page.rows("actions")).length], [[], 5]);
});

test("long paths show the end that tells them apart", async () => {
  const folder = "/home/someone/projects/compiler/build";
  const inputs = [`${folder}/x/a.c`, `${folder}/y/a.c`, `${folder}/y/b.c`];
  for (const [at, input] of inputs.entries()) {
    save(`path${at}`, input, [row("gvn", "f", { samples: 9 - at })]);
  }
  const page = await open(["report", "path0", "path1", "path2"]);
  same(await page.lines("files"), ["…/x/a.c", "…/y/a.c", "…/b.c"]);
});

test("the growth of a typed pass has an exponent, or too few sizes", async () => {
  const sized = (name, size) =>
    row(name, `f${size}`, { size_before: size, instructions: 100 * size ** 2 });
  const rows = [10, 20, 40, 80].map((size) => sized("gvn", size));
  save("sized", "a.c", [...rows, sized("cse", 10), sized("cse", 80)]);
  for (const [name, expected] of [
    ["gvn", /faster than its input: cost ~ size\^2\.00/],
    ["cse", /^Too few sizes/],
  ]) {
    const page = await open(["report", "sized"]);
    await page.select(name);
    assert.match(await page.text("#growth"), expected);
    same((await page.tab.$$("#sizes .linear")).length, 1);
  }
});

test("100,000 rows keep their numbers and marks, and only a few are built", async () => {
  const rows = Array.from({ length: 100_000 }, (_, n) =>
    row(`p${n % 500}`, `f${n}`, { retained: n }),
  );
  rows[1].metrics = { retained: -(2 ** 45) };
  rows[2].metrics = {};
  Object.assign(rows[7], { skipped: 1, partial: ["retained"] });
  Object.assign(rows[8], { repeats: 9, inflated: true });
  save("big", "big.c", rows, { complete: false });
  const page = await open(["report", "big"]);
  same(await page.texts("#doubts li"), ["warningthe results are incomplete"]);
  same(await page.texts("#places .tally"), ["500", "100,000"]);
  same((await page.lines("units", "retained"))[0], "f99999 99,999");
  assert.ok((await page.texts(".row")).length < 100);
  await page.click("#units .head button", "retained");
  same((await page.lines("units", "retained"))[0], "f1 −35,184,372,088,832");
  await page.click("#units .foot button", "99,980 more units");
  same((await page.rows("units")).length, 120);
  await page.type("#actions input", "skipped");
  same(await page.lines("actions", "retained", "marks"), ["p7 ~9,951,400 skipped,partial"]);
  await page.type("#actions input", "inflated");
  same(await page.lines("actions", "retained", "marks"), ["p8 ^9,951,600 repeated,inflated"]);
  await page.select("p2@f2");
  same(await page.lines("units", "retained"), ["f2 –"]);
});

test("a result without actions or without metrics still says what happened", async () => {
  save("empty", "a.c", [], { warnings: ["nothing ran"] });
  const empty = await open(["report", "empty"]);
  same(await empty.texts("#doubts li, #nothing"), [
    "warningnothing ran",
    "There is no action to show.",
  ]);
  await empty.click("summary", "command");
  assert.match(await empty.text("details dl"), /a\.c 1 by cc/);
  save("skips", "a.c", [row("gvn", "f", {}, { runs: 0, skipped: 3 })]);
  const skips = await open(["report", "skips"]);
  same(await skips.lines("actions", "runs", "skipped", "marks"), ["gvn 0 3 skipped"]);
  assert.match(await skips.text("#rerun"), /Add the same --skip/);
});
