// Runs one scenario of a module in Chromium: node page.mjs MODULE SCENARIO
// The Rust test that starts it owns the daemon, and takes orders on standard output.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { chromium } = createRequire(`${process.env.TOOLS}/`)("playwright-core");
const run = (program, ...words) => execFileSync(program, words, { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath: run("which", "chromium") });
const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
page.setDefaultTimeout(60_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.stack));
page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
const replies = createInterface(process.stdin)[Symbol.asyncIterator]();
const order = (words) => (console.log(words), replies.next());

try {
  const scenario = (await import(`./${process.argv[2]}.mjs`))[process.argv[3]];
  const url = `http://127.0.0.1:${process.env.HOUMAO_PAIR_PORT}`;
  const press = (name, within = page) => within.getByRole("button", { name, exact: typeof name === "string" }).click();
  const sees = (text, within = page) => within.getByText(text).first().waitFor();
  await scenario({ page, url, order, press, sees, faults, houmao: (...words) => run("houmao", ...words) });
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(error, faults, await page.locator("body").innerText());
  process.exitCode = 1;
}
await browser.close();
process.exit();
