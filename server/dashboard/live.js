// The fleet, kept true by the event stream. Nothing is asked for while nothing changes.

import { Refusal, call, follow, paced, pathOf } from "./api.js";

/** More agents than this are read in one call. */
const FEW = 4;

/** @typedef {Schemas["Activity"]} Activity */
/** @typedef {Schemas["Event"] | {kind: "gap", agent_id?: undefined}} Change A gap means that anything may have changed. */

export class Live {
  /** @type {Map<string, Activity> | null} */
  agents = null;
  /** @type {Set<() => void>} */
  #painters = new Set();
  /** @type {Set<(change: Change) => void>} */
  #listeners = new Set();
  /** @type {Set<string | undefined>} */
  #stale = new Set();
  /** Changes that a reply on its way may not have. @type {Change[]} */
  #recent = [];
  #frame = 0;

  /** @param {AbortSignal} signal @param {(state: "online" | "offline" | "signed out") => void} report */
  constructor(signal, report) {
    this.#hear({ kind: "gap" });
    follow("/houmao/events", signal, {
      data: (/** @type {Change} */ change) => this.#hear(change),
      opened: () => {
        report("online");
        this.#hear({ kind: "gap" });
      },
      lost: (error) => report(error instanceof Refusal && error.status === 401 ? "signed out" : "offline"),
    });
  }

  /** Calls `paint` now and whenever an agent changes. @param {AbortSignal} signal @param {(agents: Activity[]) => void} paint */
  show(signal, paint) {
    const painter = () => void (this.agents && paint([...this.agents.values()]));
    this.#painters.add(painter);
    signal.addEventListener("abort", () => this.#painters.delete(painter));
    painter();
  }

  /**
   * Calls `load` now and after each change that `matters`. Returns a way to call it again.
   * @param {AbortSignal} signal @param {(change: Change) => boolean} matters
   * @param {() => Promise<unknown>} load @param {number} [pause]
   */
  reload(signal, matters, load, pause = 100) {
    const soon = paced(async () => signal.aborted || load(), pause);
    const listener = (/** @type {Change} */ change) => void ((change.kind === "gap" || matters(change)) && soon());
    this.#listeners.add(listener);
    signal.addEventListener("abort", () => this.#listeners.delete(listener));
    soon();
    return soon;
  }

  /** @param {Change} change */
  #hear(change) {
    if (["gap", "activity", "request", "removed"].includes(change.kind)) {
      this.#apply(change);
      this.#recent.push(change);
      this.#stale.add(change.agent_id);
      this.#refresh();
      if (!this.#frame) this.#frame = requestAnimationFrame(() => this.#paint());
    }
    this.#listeners.forEach((listener) => listener(change));
  }

  /** @param {Change} change */
  #apply(change) {
    const agent = this.agents?.get(change.agent_id ?? "");
    if (agent && change.kind === "removed") this.agents?.delete(agent.agent_id);
    if (agent && change.kind === "activity") {
      for (const [key, value] of Object.entries(change)) if (key in agent) Object.assign(agent, { [key]: value });
    }
  }

  #paint() {
    this.#frame = 0;
    this.#painters.forEach((painter) => painter());
  }

  #refresh = paced(async () => {
    const stale = [...this.#stale].map((id) => this.agents?.get(id ?? ""));
    [this.#stale, this.#recent] = [new Set(), []];
    if (stale.length <= FEW && stale.every((agent) => agent !== undefined)) {
      /** @type {PromiseSettledResult<Activity>[]} */
      const replies = await Promise.allSettled(stale.map((agent) => call(pathOf(agent, "/activity"))));
      for (const reply of replies) if (reply.status === "fulfilled") this.agents?.set(reply.value.agent_id, reply.value);
    } else {
      /** @type {Schemas["Fleet"]} */
      const fleet = await call("/houmao/fleet");
      this.agents = new Map(fleet.agents.map((agent) => [agent.agent_id, agent]));
    }
    this.#recent.forEach((change) => this.#apply(change));
    this.#paint();
  }, 150);
}
