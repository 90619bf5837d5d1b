// Times a page in Chromium, and prints as JSON the milliseconds of each step in each round.
//   node page.mjs PAGE.html [SELECTOR]
// With a selector, it times only the opening, until that element shows.

import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const ROUNDS = 5;
/** Each round has a new tab, so no step finds its answer from an earlier round. */
const STEPS = [
  ["Pick an action", "#actions .row"],
  ["Pick a native function", "#functions .row"],
  ["Pick a unit", "#units .row"],
  ["Clear the selection", "#chips .link"],
  ["Pick a file", "#files .row"],
  ["Clear the selection", "#chips .link"],
  ["Choose another metric", ".tile[aria-pressed=false]"],
  ["Sort the units by name", "#units .head button"],
];

/** From the click until the frame that shows its effect has been drawn. */
async function timeClick(query) {
  const drawn = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  await drawn();
  const start = performance.now();
  document.querySelector(query).click();
  await drawn();
  return performance.now() - start;
}

const puppeteer = createRequire(`${process.env.ACTPROF_TOOLS}/web/`)("puppeteer-core");
const browser = await puppeteer.launch({
  executablePath: spawnSync("sh", ["-c", "command -v chromium"]).stdout.toString().trim(),
  args: ["--no-sandbox"],
  pipe: true,
});
const [, , file, awaited] = process.argv;
const steps = awaited ? [] : STEPS;
const times = Object.fromEntries([["Open"], ...steps].map(([step]) => [step, []]));
for (let round = 0; round < ROUNDS; round++) {
  const tab = await browser.newPage();
  await tab.setViewport({ width: 1440, height: 1200 });
  await tab.goto(pathToFileURL(file).href);
  await tab.waitForSelector(awaited ?? "#actions .row", { visible: true });
  times.Open.push(await tab.evaluate(() => performance.now()));
  for (const [step, query] of steps) times[step].push(await tab.evaluate(timeClick, query));
  await tab.close();
}
await browser.close();
console.log(JSON.stringify(times));
