// What an agent needs a person for, and the buttons that settle it.

import { pathOf, post } from "../api.js";
import { ask, button, form, h } from "../dom.js";
import { clock } from "../format.js";

/** @import {Activity} from "../live.js" */

/** @type {Record<Schemas["Cause"], string>} */
export const HEADLINES = {
  blocked: "waits for an answer",
  unknown_screen: "shows a screen that no rule recognises",
  limited: "has reached a usage limit",
  logged_out: "needs you to sign in again",
  crashed: "has crashed",
  unconfirmed: "may not have received a prompt",
  long_held: "has kept work waiting for long",
  over_budget: "has used up its budget for automatic work",
  heartbeat_paused: "keeps failing its heartbeat",
  agent_file: "has an agent file that needs attention",
};

/** The state comes with each event, and the alerts a moment later. @param {Activity} agent @returns {Schemas["Cause"][]} */
const causes = ({ state, alerts }) => [...(state === "blocked" ? [state] : []), ...alerts.filter((cause) => cause !== "blocked")];

/** @param {Activity} agent */
export const needsAPerson = (agent) => causes(agent).length > 0;

/** @param {Activity} agent */
export const isRunning = ({ state }) => state !== "stopped" && state !== "exited";

/** @param {Activity} agent */
export function startOrStop(agent) {
  if (!isRunning(agent) && !agent.relaunch_at) return button("Start", () => post(pathOf(agent, "/start")));
  const loss = agent.queue_depth ? ` Its queue of ${agent.queue_depth} is cancelled.` : "";
  const warning = () => h("p", {}, `This ends its CLI and any turn under way.${loss} Its history stays.`);
  return button("Stop", () => ask(`Stop ${agent.agent_name}?`, "Stop it", () => post(pathOf(agent, "/stop")), warning()));
}

/** All that a card shows, so that it is drawn again only when that changes. @param {Activity} agent */
export function concern(agent) {
  const { agent_id, agent_name, dialog, relaunch_at, resume_at, paused_until } = agent;
  const plans = [
    relaunch_at && `It is relaunched at ${clock(relaunch_at)}.`,
    resume_at && `It carries on at ${clock(resume_at)}.`,
    paused_until && `Automatic work goes on at ${clock(paused_until)}.`,
  ];
  const shown = dialog?.text ?? agent.limit?.text ?? agent.screen;
  return { agent_id, agent_name, dialog, shown, causes: causes(agent), plan: plans.filter(Boolean).join(" ") };
}

/** @param {{agent_id: string}} agent @param {Schemas["Dialog"]} dialog */
function answers(agent, dialog) {
  const answer = (/** @type {string} */ choice) => post(pathOf(agent, "/answer"), { choice, dialog_text: dialog.text });
  const dismiss = button("Dismiss", () => answer("escape"), "quiet");
  if (dialog.choices.length > 0) {
    return h("div", "actions", ...dialog.choices.map((words, index) => button(words, () => answer(`${index + 1}`), "choice")), dismiss);
  }
  const text = h("input", { ariaLabel: "Answer", placeholder: "Answer", type: dialog.rule === "secret" ? "password" : "text" });
  return form("actions", () => answer(text.value || "enter"), text, h("button", {}, "Answer"), dismiss);
}

/** Without blank rows, long rules, and the choices that the buttons repeat. @param {string} text @param {string[]} choices */
function tidy(text, choices) {
  const isAChoice = (/** @type {string} */ row) => choices.some((words, index) => row.replace(/^[ ❯›>●]*/, "") === `${index + 1}. ${words}`);
  const rows = text.split("\n").filter((row) => row.trim() && !isAChoice(row));
  return rows.join("\n").replaceAll(/[─╌]{20,}/g, "─".repeat(20));
}

/** @param {ReturnType<typeof concern>} agent */
export function attentionCard(agent) {
  const headline = agent.causes.map((cause) => HEADLINES[cause]).join(", and ");
  return h(
    "article",
    `card attention ${agent.causes[0]}`,
    h("h3", {}, h("a", { href: `#/agents/${agent.agent_id}` }, agent.agent_name), ` ${headline}`),
    agent.shown && h("pre", { tabIndex: 0 }, tidy(agent.shown, agent.dialog?.choices ?? [])),
    agent.dialog && answers(agent, agent.dialog),
    agent.plan && h("div", "actions", h("span", "soft", agent.plan), button("Go on now", () => post(pathOf(agent, "/resume")))),
  );
}
