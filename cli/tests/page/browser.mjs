// Opens pages in Chromium, and reads and works them as a user does. pages.rs sets the variables.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";

const puppeteer = createRequire(`${process.env.WEB_TOOLS}/`)("puppeteer-core");
const browser = await puppeteer.launch({
  executablePath: spawnSync("sh", ["-c", "command -v chromium"]).stdout.toString().trim(),
  args: ["--no-sandbox", "--disable-gpu"],
  ignoreDefaultArgs: ["--hide-scrollbars"],
  pipe: true,
});
/** Errors, and requests for anything but the page. */
const complaints = [];
let written = 0;

after(async () => {
  await browser.close();
  assert.deepEqual(complaints, []);
});

export function actprof(...words) {
  return spawnSync(process.env.PROGRAM, words, { encoding: "utf8", maxBuffer: 1 << 28 });
}

/** Opens the page that `actprof WORDS` prints. */
export async function open(words, options) {
  const ran = actprof(...words, "--format=html");
  assert.match(ran.stdout, /^<!doctype/, ran.stderr);
  const file = resolve(`page-${++written}.html`);
  writeFileSync(file, ran.stdout);
  return visit(pathToFileURL(file).href, options);
}

export async function visit(url, { width = 1280, scheme = "light" } = {}) {
  const tab = await browser.newPage();
  tab.on("pageerror", (error) => complaints.push(error.stack));
  tab.on("console", (message) => complaints.push(message.text()));
  tab.on(
    "request",
    (request) => /^(file|data|blob):/.test(request.url()) || complaints.push(request.url()),
  );
  await tab.setViewport({ width, height: 900 });
  await tab.emulateMediaFeatures([{ name: "prefers-color-scheme", value: scheme }]);
  await tab.goto(url);
  await tab.waitForSelector("#loading", { hidden: true });
  const reader = new Reader(tab);
  await reader.settle();
  return reader;
}

class Reader {
  constructor(tab) {
    this.tab = tab;
  }

  settle() {
    return this.tab.evaluate(
      () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
    );
  }

  /** Asks the page, since Puppeteer's copy of the address follows a click with a delay. */
  link() {
    return this.tab.evaluate(() => location.href);
  }

  /** The text of each visible element that a query finds. */
  texts(query) {
    return this.tab.$$eval(query, (nodes) =>
      nodes
        .filter((node) => node.checkVisibility())
        .map((node) => node.innerText.replace(/\s+/g, " ").trim()),
    );
  }

  async text(query) {
    return (await this.texts(query)).join(" ");
  }

  /** A list's rows in order, each with its name, its marks and a key for each column. */
  rows(list) {
    return this.tab.$eval(`#${list}`, (root) => {
      const titles = [...root.querySelectorAll(".head .number")].map((cell) => cell.innerText);
      const rows = [...root.querySelectorAll(".row")].filter((row) => row.checkVisibility());
      return rows.map((row) => ({
        name: row.querySelector(".name").textContent,
        marks: [...row.querySelectorAll(".mark")].map((mark) => mark.innerText).join(),
        ...Object.fromEntries(
          [...row.querySelectorAll(".number")].map((cell, at) => [titles[at], cell.innerText]),
        ),
      }));
    });
  }

  /** A list as lines of a name and some columns. */
  async lines(list, ...titles) {
    return (await this.rows(list)).map((row) =>
      [row.name, ...titles.map((title) => row[title])].join(" ").trim(),
    );
  }

  /** Clicks with the mouse on the element whose text starts so. */
  async click(query, start = "") {
    const nodes = await this.tab.$$(query);
    const texts = await this.tab.$$eval(query, (all) => all.map((node) => node.textContent));
    const at = texts.includes(start)
      ? texts.indexOf(start)
      : texts.findIndex((text) => text.startsWith(start));
    assert.ok(at >= 0, `no ${query} starts with ${start}: ${texts}`);
    await nodes[at].evaluate((node) => node.scrollIntoView({ block: "center" }));
    await nodes[at].click();
  }

  pick(list, name) {
    return this.click(`#${list} .name`, name);
  }

  async press(...keys) {
    for (const key of keys) await this.tab.keyboard.press(key);
  }

  async type(query, text) {
    await this.tab.$eval(query, (input) => input.select());
    await this.tab.focus(query);
    await this.tab.keyboard.sendCharacter(text);
  }

  async select(selector) {
    await this.type("#selector", selector);
    await this.press("Enter");
  }

  /** The view that has the focus, and the text of the element that has it. */
  focus() {
    return this.tab.evaluate(() => {
      const node = document.activeElement;
      return `${node.closest("[id]")?.id}: ${(node.querySelector(".name") ?? node).innerText}`.trim();
    });
  }

  /** What the command to rerun the selection is, for a purpose. */
  async command(purpose) {
    await this.click("#rerun .segments button", purpose);
    return this.tab.$eval("#rerun code", (code) => code.textContent);
  }
}

/** Runs a line from the page in a shell. */
export function shell(line) {
  return spawnSync("bash", ["-c", `actprof() { "$PROGRAM" "$@"; }; ${line}`], { encoding: "utf8" });
}
