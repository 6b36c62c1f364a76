import { call, pathOf } from "../api.js";
import { badge, button, empty, h, list } from "../dom.js";
import { distance, tokenCount } from "../format.js";

const [PAGE, MOST] = [25, 1000];
/** A list has only this much of each text. */
const BRIEF = 200;

/** @param {Schemas["Request"]} request @param {boolean} [isWhole] @returns {HTMLElement} */
function entry(request, isWhole = false) {
  const { request_id, state, delivery, source, prompt, answer, detail, tokens } = request;
  const path = pathOf(request, `/requests/${request_id}`);
  const isCut = !isWhole && [prompt, answer ?? ""].some((text) => text.length >= BRIEF);
  /** @type {() => Promise<void>} */
  const expand = async () => element.replaceChildren(...entry(await call(path), true).childNodes);
  const actions = [
    isCut && button("Show all", expand, "quiet"),
    (state === "queued" || state === "delivering") && button("Cancel", () => call(path, { method: "DELETE" }), "quiet"),
  ];
  const facts = h("span", "grow", source !== "prompt" && `${source} · `, distance(request.created_at), " ago", tokens && ` · ${tokenCount(tokens)} tokens`);
  const element = h(
    "li",
    {},
    h("p", "meta", badge(state), delivery === "unconfirmed" && request.ended_at && badge(delivery), facts, ...actions),
    h("p", "text", prompt || `(${request.kind})`),
    answer && h("p", "text answer", answer),
    detail && h("p", "text soft", detail),
  );
  return element;
}

/** @type {import("../views/agent.js").Panel} */
export function requests(live, signal, agent) {
  let limit = PAGE;
  const [entries, nothing] = [h("ul", "entries"), empty("No requests yet", "Each prompt, reminder and job shows here, with what became of it.")];
  const show = list(entries, (request) => request.request_id, (/** @type {Schemas["Request"]} */ request) => entry(request));
  const older = button("Show older", () => {
    limit = Math.min(4 * limit, MOST);
    reload();
  });
  [nothing.hidden, older.hidden] = [true, true];
  const reload = live.reload(signal, (change) => change.agent_id === agent.agent_id, async () => {
    /** @type {Schemas["RequestList"]} */
    const page = await call(pathOf(agent, `/requests?limit=${limit}`));
    show(page.requests);
    [nothing.hidden, older.hidden] = [page.requests.length > 0, !page.next_before || limit === MOST];
  });
  return h("div", "stack", entries, nothing, older);
}
