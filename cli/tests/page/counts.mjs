// pages.rs has counted fixtures/calls_host.cpp, with and without a planted loop of allocations.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./browser.mjs";

const same = assert.deepEqual;

test("a pass leads to the function behind its allocations, its calls and its line", async () => {
  const page = await open(["report", "base", "--with-source"]);
  await page.pick("actions", "fold");
  assert.match(await page.text("#findings"), /^Allocators.*, most under rewrite \(/);
  await page.click("#findings button", "rewrite");
  const callees = await page.rows("callees");
  same(
    callees.map(({ calls }) => calls).filter((calls) => calls !== "–"),
    ["24,000", "24,000"],
  );
  assert.match(await page.text("#listing .hottest"), /malloc\(40\)/);
  assert.match(await page.text("#flame-caption"), /estimates$/);
});

test("the source is left out unless it is asked for", async () => {
  const page = await open(["report", "base"]);
  await page.pick("functions", "spin");
  assert.match(await page.text("#listing"), /--with-source/);
  same(await page.texts("#listing td"), []);
});

test("a comparison blames the helper and not the allocator", async () => {
  const page = await open(["diff", "base", "new"]);
  same(await page.texts(".step code"), ["fold", "g", "collectUses"]);
  assert.match(await page.text("#findings"), /most under collectUses \(\+/);
});
