// What happened while nobody watched, and what comes next.

import { call } from "../api.js";
import { badge, empty, fill, h } from "../dom.js";
import { clock, distance, length, tokenCount } from "../format.js";
import { HEADLINES } from "./attention.js";
import { lanes } from "./timeline.js";

/** @import {Child} from "../dom.js" */

const RANGES = { "1h": "Last hour", "12h": "Last 12 hours", "24h": "Last 24 hours", "7d": "Last 7 days" };
const [LISTED, BETWEEN_LOADS] = [12, 2000];

/** @param {string} title @param {...Child} content */
const card = (title, ...content) => h("section", "card padded", h("h2", {}, title), ...content);

/** @param {Schemas["Report"]} report */
function totals({ agents }) {
  const sum = (/** @type {(tally: Schemas["Tally"]) => number} */ part) => agents.reduce((total, { tally }) => total + part(tally), 0);
  const tokens = { input_tokens: sum((it) => it.tokens.input_tokens), output_tokens: sum((it) => it.tokens.output_tokens), cached_input_tokens: 0 };
  const cost = sum((it) => it.tokens.total_cost_usd ?? 0);
  const tiles = [
    [sum((it) => it.completed), "completed"],
    [sum((it) => it.failed), "failed"],
    [sum((it) => it.missed), "missed"],
    [tokenCount(tokens), cost ? `tokens, $${cost.toFixed(2)}` : "tokens"],
  ];
  return h("div", "tiles", ...tiles.map(([figure, label]) => h("div", "card", h("strong", figure ? `${label}` : "", figure.toLocaleString()), `${label}`)));
}

/** @param {Schemas["Report"]} report */
function troubles({ agents, failures, troubled_runs, alerts }) {
  const names = new Map(agents.map(({ activity }) => [activity.agent_id, activity.agent_name]));
  const all = [
    ...failures.map((it) => ({ at: it.ended_at ?? it.created_at, name: names.get(it.agent_id), what: `failed a request: ${it.detail}` })),
    ...troubled_runs.map((it) => ({ at: it.slot ?? it.started_at, name: it.agent_name, what: `${it.job} ${it.state.replace("_", " ")}: ${it.detail}` })),
    ...alerts.map((it) => ({ at: it.at, name: it.agent_name, what: HEADLINES[it.cause] })),
  ];
  all.sort((one, other) => Date.parse(other.at) - Date.parse(one.at));
  const lines = all.slice(0, LISTED).map(({ at, name, what }) => h("li", {}, h("span", "when", clock(at)), h("span", "clamped", h("strong", {}, name), ` ${what}`)));
  return card("Trouble", lines.length ? h("ul", "lines", ...lines) : empty("None", "Nothing failed, was missed or raised an alert."));
}

/** @param {Schemas["Upcoming"][]} jobs */
function upcoming(jobs) {
  const line = (/** @type {Schemas["Upcoming"]} */ { at, agent_name, job }) =>
    h("li", {}, h("span", "when", clock(at)), h("span", "grow", h("strong", {}, agent_name), ` ${job}`), h("span", "when", "in ", distance(at)));
  const nothing = empty("Nothing is scheduled", "Give an agent file a schedule, and run ", h("code", {}, "houmao schedule sync"), ".");
  return card("Coming up", jobs.length ? h("ul", "lines", ...jobs.slice(0, LISTED).map(line)) : nothing);
}

/** @param {string} repository @param {Schemas["Slo"]} slo */
function targets(repository, { runs, alerts }) {
  const percent = (/** @type {number} */ rate) => `${+(100 * rate).toFixed(1)}%`;
  /** @param {string} name @param {Schemas["Check"]} check @param {string} bound @param {(value: number) => string} spell */
  const line = (name, { status, value, threshold }, bound, spell) =>
    h("li", {}, h("span", "grow", `${name} `, h("strong", {}, spell(value))), h("span", "when", `${bound} ${spell(threshold)}`), badge(status === "OK" ? "met" : "missed"));
  const lines = [
    line("Success", alerts.success_rate, "at least", percent),
    line("Timeouts", alerts.timeout_rate, "at most", percent),
    line("Recovery, p95", alerts.recovery_p95_ms, "at most", length),
  ];
  return h("div", {}, h("p", "soft", `${runs} sent in ${repository}`), h("ul", "lines", ...lines));
}

/** @param {Schemas["Report"]} report */
async function heartbeats({ since, agents }) {
  const repositories = new Set(agents.flatMap(({ activity }) => activity.repository ?? []));
  const read = async (/** @type {string} */ repository) => {
    /** @type {Schemas["Slo"]} */
    const slo = await call(`/houmao/heartbeats/slo?since=${since}`, { headers: { "Houmao-Repository": encodeURIComponent(repository) } });
    return slo.runs > 0 && targets(repository, slo);
  };
  // A repository may have been deleted since.
  const parts = await Promise.all([...repositories].map((repository) => read(repository).catch(() => null)));
  return card("Heartbeats", ...(parts.some(Boolean) ? parts : [empty("No heartbeats", "They show here against their targets once an agent has had one.")]));
}

/** @param {import("../live.js").Live} live @param {AbortSignal} signal */
export function draw(live, signal) {
  const options = Object.entries(RANGES).map(([value, label]) => h("option", { value, selected: value === "12h" }, label));
  const [range, body] = [h("select", { ariaLabel: "Range", onchange: () => load() }, ...options), h("div", "stack")];
  async function load() {
    const since = range.value;
    /** @type {[Schemas["Report"], Schemas["Timeline"]]} */
    const [report, timeline] = await Promise.all([call(`/houmao/report?since=${since}`), call(`/houmao/timeline?since=${since}`)]);
    const chart = timeline.lanes.length ? lanes(timeline) : empty("No agent has run", "Launch one, and its time shows here.");
    const side = h("div", "stack", upcoming(timeline.upcoming), await heartbeats(report));
    if (since === range.value) fill(body, totals(report), card("Timeline", chart), h("div", "halves", troubles(report), side));
  }
  live.reload(signal, (change) => change.kind !== "mail" && change.kind !== "reminder", load, BETWEEN_LOADS);
  return h("div", "stack", h("div", "title", h("h1", {}, "Night"), range), body);
}
