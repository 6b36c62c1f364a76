import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";

const MARKUP = `<img src=x onerror="document.title='owned'"><b>bold</b>`;

async function prompt(page, text) {
  await page.getByLabel("Prompt", { exact: true }).fill(text);
  await page.keyboard.press("Control+Enter");
  await page.waitForFunction(() => document.querySelector(".prompt textarea").value === "");
}

export async function theMainJob({ page, url, order, press, sees }) {
  await page.goto(url);
  await sees("No agents yet");
  await press("Launch");
  const dialog = page.getByRole("dialog");
  await page.getByLabel("Name").fill("dev");
  await page.getByLabel("Folder", { exact: true }).fill("/no/such/folder");
  await press("Launch", dialog);
  await sees("not an existing directory", dialog);
  await page.getByLabel("Folder", { exact: true }).fill(process.cwd());
  await dialog.getByText("More").click();
  await page.getByLabel("Its arguments").fill("--permission-mode\nmanual");
  await press("Launch", dialog);

  await prompt(page, "@@say forty\\ntwo");
  await sees(/^forty\ntwo$/, page.locator(".answer"));
  await sees("forty", page.getByLabel("Terminal", { exact: true }));
  const colours = await page.locator(".xterm-rows span").evaluateAll((spans) => spans.map((span) => getComputedStyle(span).color));
  assert(new Set(colours).size > 2, `${colours}`);

  await prompt(page, "@@run touch approved; echo made");
  await prompt(page, "unwanted");
  await sees("Waiting: a dialog is open", page.getByRole("listitem").filter({ hasText: "unwanted" }));
  await press("Cancel", page.getByRole("listitem").filter({ hasText: "unwanted" }));
  await sees("Cancelled on request");
  await page.getByRole("link", { name: "Fleet" }).click();
  await sees("Do you want to proceed?", page.getByRole("article"));
  assert.equal(await page.title(), "(1) Houmao Pair");
  await press("Yes");
  await page.getByText("Needs you").waitFor({ state: "hidden" });
  await page.getByRole("link", { name: "dev" }).click();
  await sees("ran: made", page.locator(".answer"));

  await press("Reminders");
  await press("New reminder");
  await page.getByLabel("Title").fill("Stand-up");
  await dialog.getByLabel("Prompt").fill("@@say reminded");
  await press("Save");
  await sees("scheduled");

  await order("stop the daemon");
  await sees("The daemon is unreachable");
  await order("start the daemon and ask");
  await page.getByText("The daemon is unreachable").waitFor({ state: "hidden" });
  await sees("while away", page.getByLabel("Terminal", { exact: true }));
  await press("Edit");
  await page.getByLabel("Due").fill("2020-01-01T00:00");
  await press("Save");
  await sees("No reminders");
  await press("Requests");
  await sees(/^reminded$/);
  await page.getByRole("link", { name: "Night" }).click();
  await page.getByRole("img", { name: /ready \d/ }).waitFor();
  await sees("waits for an answer");
}

export async function keysGoOnlyWhenAsked({ page, url, press, sees }) {
  await page.goto(url);
  await sees("other");
  await page.keyboard.press("/");
  await page.keyboard.type("DEV");
  await page.getByRole("link", { name: "other" }).waitFor({ state: "detached" });
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await sees("stand-in", page.getByLabel("Terminal", { exact: true }));
  await page.locator(".xterm").click();
  await page.keyboard.type("stray\n");
  await press("Take the keyboard");
  await page.keyboard.type("typed <[Enter]> by hand\n");
  await sees("ok: typed");
  await page.keyboard.press("Shift+Escape");
  await sees("Read-only");
  await press("Stop");
  await press("Stop it");
  await sees("It is not running.");
  await press("Start");
  await prompt(page, "again");
  await sees("ok: again", page.getByLabel("Terminal", { exact: true }));
}

export async function markupStaysText({ page, url, press, sees, houmao }) {
  const isText = async (within) => {
    await sees(MARKUP, within);
    assert.equal(await page.locator("main img, main b:not(.timeline b)").count(), 0);
  };
  await page.setViewportSize({ width: 375, height: 700 });
  await page.goto(url);
  await isText(page.getByRole("link"));
  await page.getByRole("link", { name: "batch" }).click();
  await prompt(page, `@@say ${MARKUP} @@run echo tool`);
  for (const part of [".asked", ".said", ".answer"]) await isText(page.locator(part));
  await sees("echo tool", page.locator(".action"));
  await press("Mail");
  await sees("No mail here");
  houmao("agents", "mail", "post", "--agent-name", "batch", "--subject", MARKUP, "--body-content", `${MARKUP} ${"word ".repeat(99)}end`);
  await isText(page.locator("li strong"));
  await press("Open");
  await sees(/bold.*end$/);
  await press("Archive");
  await sees("No mail here");
  await press("New mail");
  await page.getByLabel("Subject").fill("From the page");
  await page.getByLabel("Message").fill("Hello");
  await press("Send", page.getByRole("dialog"));
  await sees("From the page", page.locator("li"));
  for (const [view, part] of [["Night", ".lane"], ["Fleet", ".name"]]) {
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
    await page.getByRole("link", { name: view }).click();
    await isText(page.locator(part));
  }
}

export async function anotherSiteGetsNothing({ page, url, faults }) {
  const site = createServer((_, reply) => reply.end("<title>Another site</title>")).listen(0, "127.0.0.1");
  await once(site, "listening");
  await page.goto(`http://localhost:${site.address().port}/`);
  const statuses = [];
  const browser = await page.context().newCDPSession(page);
  browser.on("Network.responseReceivedExtraInfo", ({ statusCode }) => statuses.push(statusCode));
  await browser.send("Network.enable");
  const stream = `${url}/houmao/agents/dev/screen?follow=true`;
  const opened = (address) => new Promise((tell) => Object.assign(new EventSource(address), { onopen: () => tell(true), onerror: () => tell(false) }));
  assert.equal(await page.evaluate(opened, stream), false);
  while (!statuses.includes(403)) await once(browser, "Network.responseReceivedExtraInfo");

  const frame = (address) => new Promise((onload) => document.body.append(Object.assign(document.createElement("iframe"), { src: address, onload })));
  await page.evaluate(frame, url);
  assert.equal(await page.frames()[1].locator(".brand").count(), 0);
  // An older browser does not say who asks, so the policy has to refuse by itself.
  const policy = (await page.goto(url)).headers()["content-security-policy"];
  assert(policy.includes("frame-ancestors 'none'") && !policy.includes("unsafe"), policy);
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b>")), /TrustedHTML/);
  faults.length = 0;
}

export async function aRemoteBrowserSignsIn({ page, press, sees, houmao }) {
  const [token, addresses] = [houmao("token", "create", "phone", "--read-only"), []];
  page.on("request", (request) => addresses.push(request.url()));
  await page.goto(process.env.REMOTE_URL);
  await page.getByLabel("Token").fill("guess");
  await press("Sign in");
  await sees("not valid");
  await page.getByLabel("Token").fill(` ${token} `);
  await press("Sign in");
  await page.getByRole("link", { name: "dev" }).click();
  await page.reload();
  await sees("stand-in", page.getByLabel("Terminal", { exact: true }));
  await page.getByLabel("Prompt", { exact: true }).fill("kept");
  await press("Send");
  await sees("This token is read-only.");
  assert.equal(await page.getByLabel("Prompt", { exact: true }).inputValue(), "kept");
  houmao("token", "revoke", "phone");
  await page.getByLabel("Token").waitFor();
  assert(![page.url(), ...addresses].some((address) => address.includes(token)));
}
