// Every agent, with those that need a person first.

import { badge, button, empty, fill, h, list } from "../dom.js";
import { distance, tokenCount } from "../format.js";
import { attentionCard, concern, isRunning, needsAPerson, startOrStop } from "./attention.js";

/** @import {Activity, Live} from "../live.js" */

const HEADINGS = ["Agent", "State", "Task", "Queue", "Context", "Tokens", ""];

/** @param {number} value */
const gauge = (value) => [h("meter", { value, max: 100, low: 25, optimum: 100, ariaLabel: "Context left" }), ` ${value}%`];

/** @param {Activity} agent */
function row(agent) {
  const cell = (/** @type {string} */ className, /** @type {import("../dom.js").Child[]} */ ...content) =>
    h("div", { role: "cell", className }, ...content);
  const note = agent.held_by === "draft" ? "Someone's draft is in its input box" : agent.state === "exited" ? agent.evidence : "";
  const [left, tokens] = [agent.context_left_percent, tokenCount(agent.tokens)];
  const kind = agent.transport === "headless" ? `${agent.tool}, headless` : agent.tool;
  return h(
    "div",
    { role: "row", className: isRunning(agent) ? "row" : "row idle" },
    cell("name", h("a", { href: `#/agents/${agent.agent_id}`, title: agent.working_directory }, agent.agent_name), h("small", {}, kind)),
    cell("state", badge(agent.state), distance(agent.since)),
    cell(agent.task ? "task" : "task soft", agent.task ?? note),
    cell("queue", agent.queue_depth > 0 && `${agent.queue_depth}`),
    cell("context", ...(typeof left === "number" ? gauge(left) : [])),
    cell("tokens", tokens !== "0" && tokens),
    cell("control", startOrStop(agent)),
  );
}

/** @param {Activity[]} agents */
function summary(agents) {
  const states = ["working", "ready", "starting", "blocked", "limited", "unknown", "exited", "stopped"];
  const counts = states.map((state) => /** @type {const} */ ([agents.filter((agent) => agent.state === state).length, state]));
  const queued = agents.reduce((sum, agent) => sum + agent.queue_depth, 0);
  return [...counts, [queued, "queued"]].filter(([count]) => count).map((pair) => pair.join(" ")).join(" · ");
}

/** @param {Live} live @param {AbortSignal} signal */
export function fleetView(live, signal) {
  /** @type {Activity[]} */
  let fleet = [];
  const launch = button("Launch", async () => (await import("./launch.js")).askToLaunch(fleet), "primary");
  const filter = h("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter agents", oninput: () => paint() });
  const [counts, cards, rows, nothing] = [h("p", "soft"), h("div", "cards"), h("div", { role: "rowgroup" }), h("div")];
  const needs = h("section", { hidden: true }, h("h2", {}, "Needs you"), cards);
  const head = h("div", { role: "row", className: "row head" }, ...HEADINGS.map((text) => h("div", { role: "columnheader" }, text)));
  const table = h("div", { role: "table", ariaLabel: "Agents", className: "card fleet", hidden: true }, head, rows);
  const [showCards, showRows] = [list(cards, (agent) => agent.agent_id, attentionCard), list(rows, (agent) => agent.agent_id, row)];

  function paint() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const about = (/** @type {Activity} */ it) => [it.agent_name, it.tool, it.state, it.task, it.working_directory].join(" ").toLowerCase();
    const rank = (/** @type {Activity} */ agent) => (needsAPerson(agent) ? 0 : isRunning(agent) ? 1 : 2);
    const agents = fleet.filter((agent) => words.every((word) => about(agent).includes(word))).sort((one, other) => rank(one) - rank(other));
    showCards(agents.filter(needsAPerson).map(concern));
    showRows(agents);
    [needs.hidden, table.hidden, counts.textContent] = [!agents.some(needsAPerson), !agents.length, summary(fleet)];
    const advice = ["Press Launch, or run ", h("code", {}, "houmao launch dev --tool claude"), " in a project's folder."];
    fill(nothing, !agents.length && (fleet.length ? empty("No agent matches", "The filter looks at names, tools, states, tasks and folders.") : empty("No agents yet", ...advice)));
  }

  live.show(signal, (agents) => {
    fleet = agents;
    paint();
  });
  const focusFilter = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "/" || (event.target instanceof Element && event.target.matches("input, textarea"))) return;
    event.preventDefault();
    filter.focus();
  };
  addEventListener("keydown", focusFilter, { signal });
  const title = h("div", "title", h("div", {}, h("h1", {}, "Fleet"), counts), h("div", "actions", filter, launch));
  return h("div", "stack", title, needs, table, nothing);
}
