// The page of a history with a step in gvn and a drift in cse, whose store is in the folder `store`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./browser.mjs";

test("the page has a chart for each action, and a click on a step opens its comparison", async () => {
  const { tab } = await open(["history", "--store=store"]);
  const texts = (selector) => tab.$$eval(selector, (all) => all.map((at) => at.textContent));
  assert.deepEqual(await texts("#title"), ["1 step, 1 drift and 0 breaks in 9 commits"]);
  assert.deepEqual(await texts("figcaption"), ["instructions, in all", "gvn", "cse"]);
  assert.ok((await texts("#moves td")).includes("Change <b>source"));

  await tab.click("#total circle");
  const comparison = await (await tab.waitForSelector("dialog[open] iframe")).contentFrame();
  await comparison.waitForSelector(".cause");
  const cause = await comparison.$eval(".cause", (card) => card.textContent);
  assert.match(cause, /over its limit of 1%.*gvn.*\+150,000/);
});
