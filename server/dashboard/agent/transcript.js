// A headless agent's latest turns, as a conversation.

import { call, lines, pathOf } from "../api.js";
import { badge, empty, h, list } from "../dom.js";
import { distance } from "../format.js";

const TURNS = 15;
/** A turn can print far more than a page should hold. */
const MOST_CHARACTERS = 1 << 20;

/** @param {HTMLElement} body @param {Schemas["TurnEvent"]} event */
function tell(body, { kind, message, payload }) {
  const data = /** @type {Record<string, string | undefined>} */ (payload.data);
  if (kind === "assistant" && body.lastElementChild?.matches(".said")) body.lastElementChild.append(data.text ?? "");
  else if (kind === "assistant") body.append(h("p", "said", data.text));
  else if (kind === "action_request") body.append(h("p", "action", message));
  else if (kind === "action_result") body.append(h("p", "result", message));
  else if (kind === "diagnostic") body.append(h("p", "soft", data.text));
}

/** @type {import("../views/agent.js").Panel} */
export function transcript(live, signal, agent) {
  const [turns, nothing] = [h("div", "stack"), empty("No turns yet", "Send a prompt, and its turn shows here as it runs.")];

  /** @param {string} id @param {HTMLElement} body */
  async function narrate(id, body) {
    let characters = 0;
    for await (const line of lines(pathOf(agent, `/turns/${id}/event-lines?follow=true`), signal)) {
      characters += line.length;
      if (characters > MOST_CHARACTERS) return body.append(h("p", "soft", "For the rest: ", h("code", {}, `houmao agents turn events ${id}`)));
      tell(body, JSON.parse(line));
    }
  }

  /** @param {Schemas["Request"]} turn */
  function draw({ request_id, prompt, state, detail, created_at }) {
    const body = h("div", "told");
    // The turn is drawn again when it ends, which mends a stream that broke.
    narrate(request_id, body).catch(() => {});
    return h("article", "turn", h("p", "asked", prompt), body, h("p", "meta", badge(state), h("span", {}, distance(created_at), " ago"), detail));
  }

  /** @type {Map<string, Schemas["Request"]>} */
  let ended = new Map();
  const show = list(turns, (turn) => turn.request_id, draw);
  live.reload(signal, (change) => change.agent_id === agent.agent_id && change.kind === "request", async () => {
    /** @type {Schemas["TurnList"]} */
    const page = await call(pathOf(agent, `/turns?limit=${TURNS}`));
    /** @type {(turn: Schemas["Turn"]) => Promise<Schemas["Request"]>} */
    const read = async ({ turn_id }) => ended.get(turn_id) ?? call(pathOf(agent, `/requests/${turn_id}`));
    const requests = await Promise.all(page.turns.map(read));
    ended = new Map(requests.filter((request) => request.ended_at).map((request) => [request.request_id, request]));
    show(requests.reverse());
    nothing.hidden = requests.length > 0;
  });
  return h("section", { className: "card transcript", ariaLabel: "Transcript", tabIndex: 0 }, turns, nothing);
}
