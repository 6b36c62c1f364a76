// One agent: its terminal or transcript, a prompt box, and its requests, reminders and mail.

import { mail } from "../agent/mail.js";
import { reminders } from "../agent/reminders.js";
import { requests } from "../agent/requests.js";
import { terminal } from "../agent/terminal.js";
import { transcript } from "../agent/transcript.js";
import { call, pathOf, post } from "../api.js";
import { badge, button, empty, fill, form, h, list } from "../dom.js";
import { distance, tokenCount } from "../format.js";
import { attentionCard, concern, needsAPerson, startOrStop } from "./attention.js";

/** @import {Activity, Live} from "../live.js" */
/** @typedef {(live: Live, signal: AbortSignal, agent: Activity) => HTMLElement} Panel */

/** @type {Record<string, Panel>} */
const TABS = { Requests: requests, Reminders: reminders, Mail: mail };

/** @param {Activity} agent */
function heading(agent) {
  const { total_cost_usd: cost } = agent.tokens;
  const facts = [
    agent.tool,
    agent.working_directory,
    typeof agent.context_left_percent === "number" && `${agent.context_left_percent}% context left`,
    `${tokenCount(agent.tokens)} tokens`,
    cost && `$${cost.toFixed(2)}`,
  ];
  const state = h("span", { className: "state", title: agent.evidence }, badge(agent.state), distance(agent.since));
  const interrupt = agent.active_request_id || agent.state === "working" ? button("Interrupt", () => post(pathOf(agent, "/interrupt"))) : null;
  const about = h("div", {}, h("div", "actions", h("h1", {}, agent.agent_name), state), h("p", "soft", facts.filter(Boolean).join(" · ")));
  return h("div", "title", about, h("div", "actions", interrupt, startOrStop(agent)));
}

/** @param {Activity} agent */
function promptBox(agent) {
  const text = h("textarea", { required: true, rows: 2, ariaLabel: "Prompt", placeholder: "A prompt, queued until the agent is ready. Ctrl+Enter sends." });
  // One key for each text, so that sending again after a lost reply cannot double it.
  let key = "";
  text.oninput = () => (key = crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const send = () => call(pathOf(agent, "/requests"), { method: "POST", body: { prompt: text.value }, headers: { "Idempotency-Key": key } });
  const box = form("prompt", send, text, h("button", "primary", "Send"));
  text.onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && box.requestSubmit());
  return box;
}

/** @type {Panel} */
function tabs(live, signal, agent) {
  const panel = h("div", "panel");
  let shown = new AbortController();
  const choose = (/** @type {string} */ name) => {
    shown.abort();
    shown = new AbortController();
    for (const tab of buttons) tab.ariaPressed = `${tab.textContent === name}`;
    fill(panel, TABS[name](live, AbortSignal.any([signal, shown.signal]), agent));
  };
  const buttons = Object.keys(TABS).map((name) => h("button", { onclick: () => choose(name) }, name));
  choose("Requests");
  return h("section", "card side", h("div", "tabs", ...buttons), panel);
}

/** @param {Live} live @param {AbortSignal} signal @param {string} id */
export function draw(live, signal, id) {
  const [title, cards, body] = [h("div"), h("div"), h("div")];
  const [showTitle, showCard] = [list(title, () => id, heading), list(cards, () => id, attentionCard)];
  /** @type {string | null | undefined} */
  let transport = null;
  let parts = new AbortController();
  live.show(signal, (agents) => {
    const found = agents.filter((agent) => agent.agent_id === id);
    showTitle(found);
    showCard(found.filter(needsAPerson).map(concern));
    const agent = found.at(0);
    if (agent?.transport === transport) return;
    parts.abort();
    [parts, transport] = [new AbortController(), agent?.transport];
    if (!agent) return fill(body, empty("There is no such agent", "It may have been removed. ", h("a", { href: "#/" }, "Back to the fleet")));
    const ended = AbortSignal.any([signal, parts.signal]);
    const screen = (transport === "headless" ? transcript : terminal)(live, ended, agent);
    fill(body, h("div", "columns", h("div", "stack", screen, promptBox(agent)), tabs(live, ended, agent)));
  });
  return h("div", "stack", title, cards, body);
}
