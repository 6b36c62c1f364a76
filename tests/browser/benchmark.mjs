const median = (times) => times.sort((one, other) => one - other)[times.length >> 1];

/** Runs in the page: the time of the first frame after `selector` matches. */
function watch(selector) {
  window.painted = new Promise((tell) => {
    const observer = new MutationObserver(() => {
      if (!document.querySelector(selector)) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => tell([performance.now(), Date.now()])));
    });
    observer.observe(document, { childList: true, subtree: true });
  });
}

export async function measure({ page, url, order }) {
  const [paints, changes] = [[], []];
  for (let round = 0; round < 9; round++) {
    const fresh = await page.context().browser().newPage();
    await fresh.addInitScript(watch, "[role=rowgroup] .row:nth-child(200)");
    await fresh.goto(url);
    paints.push((await fresh.evaluate(() => window.painted))[0]);
    await fresh.close();
  }
  await order(`Dashboard: first paint of 200 agents, empty cache | ${median(paints).toFixed(0)} ms`);

  await page.goto(url);
  await page.getByText("200 ready").waitFor();
  for (let round = 0; round < 20; round++) {
    await page.evaluate(watch, round % 2 ? "[role=rowgroup]:not(:has(.working))" : ".row .working");
    const { value: changedAt } = await order(round % 2 ? "finish" : "turn hold");
    changes.push((await page.evaluate(() => window.painted))[1] - changedAt);
    await page.waitForTimeout(400);
  }
  await order(`Dashboard: an agent's change to the screen | ${median(changes).toFixed(0)} ms`);

  let requests = 0;
  page.on("request", () => requests++);
  await page.waitForTimeout(20_000);
  await order(`Dashboard: requests in 20 s while nothing changes | ${requests}`);
}
