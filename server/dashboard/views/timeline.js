// A lane of time for each agent, with its runs on it.

import { h } from "../dom.js";
import { clock, length } from "../format.js";

const STATES = ["working", "ready", "blocked", "limited", "exited"];
/** @type {Record<string, string>} */
const MARKS = { completed: "●", running: "●", failed: "✕", timed_out: "✕", missed: "▲", expired: "▲" };
const STEPS = [1, 5, 15, 30, 60, 120, 240, 360, 720, 1440, 2880].map((minutes) => minutes * 60_000);
const MOST_TICKS = 7;

/** @param {Schemas["Timeline"]} timeline */
export function lanes({ since, until, lanes: all }) {
  const [start, end] = [since, until].map(Date.parse);
  const share = (/** @type {number} */ span) => `${(100 * span) / (end - start)}%`;
  /** @param {HTMLElement} element @param {number} from @param {number} [to] */
  const placed = (element, from, to) => {
    Object.assign(element.style, { left: share(from - start), width: to ? share(to - from) : "" });
    return element;
  };

  /** @param {Schemas["Lane"]} lane */
  function draw({ agent_id, agent_name, spans, runs }) {
    const stretches = spans.map(({ state, from }, index) => ({ state, from: Date.parse(from), to: Date.parse(spans[index + 1]?.from ?? until) }));
    const total = (/** @type {string} */ state) => stretches.reduce((sum, it) => sum + (it.state === state ? it.to - it.from : 0), 0);
    const bars = stretches
      .filter(({ state }) => STATES.includes(state))
      .map(({ state, from, to }) => placed(h("i", { className: state, title: `${state} from ${clock(from)}, for ${length(to - from)}` }), from, to));
    const marks = runs.map(({ at, job, state }) =>
      placed(h("b", { className: state, title: `${job} at ${clock(at)}: ${state.replace("_", " ")}` }, MARKS[state]), Date.parse(at)),
    );
    const ariaLabel = STATES.filter(total).map((state) => `${state} ${length(total(state))}`).join(", ");
    return h("div", "lane", h("a", { href: `#/agents/${agent_id}` }, agent_name), h("div", { className: "track", role: "img", ariaLabel }, ...bars, ...marks));
  }

  const step = STEPS.find((each) => (end - start) / each <= MOST_TICKS) ?? end - start;
  const [offset, ticks] = [new Date(start).getTimezoneOffset() * 60_000, /** @type {HTMLElement[]} */ ([])];
  for (let time = Math.ceil((start - offset) / step) * step + offset; time < end; time += step) ticks.push(placed(h("span", {}, clock(time)), time));
  const legend = [
    ...STATES.map((state) => h("span", {}, h("i", state), state)),
    ...[["completed", "run"], ["failed", "failed"], ["missed", "missed"]].map(([state, word]) => h("span", {}, h("b", state, MARKS[state]), word)),
  ];
  return h("div", "timeline", h("div", "lane", h("span"), h("div", "axis", ...ticks)), ...all.map(draw), h("p", "legend", ...legend));
}
