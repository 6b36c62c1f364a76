// Reports OpenCode's turns as hooks. Each launch gets a copy with its own two paths.
import { spawnSync } from "node:child_process";

const [houmaod, run] = ["houmaod", "RUN"];

/**
 * @typedef {{type: string, text?: string, synthetic?: boolean, messageID?: string, reason?: string, cost?: number,
 *   tokens?: {input: number, output: number, reasoning: number, cache: {read: number, write: number}}}} Part
 * @typedef {{name: string, data?: {message?: string}}} Failure
 * @typedef {{sessionID: string, part?: Part, error?: Failure, info?: {id: string, parentID?: string, error?: Failure}}} Properties
 * @typedef {{prompt?: string, answer?: string, error?: Failure, begun?: boolean, steps: Part[]}} Turn
 */

/** @type {(kind: string, payload: object) => void} */
const hook = (kind, payload) => {
  spawnSync(houmaod, ["hook", run, kind], { input: JSON.stringify(payload) });
};

/** @type {(session_id: string, turn: Turn) => void} */
const reportEnd = (session_id, { answer, error, steps }) => {
  /** @type {(count: (step: Part) => number | undefined) => number} */
  const sum = (count) => steps.reduce((total, step) => total + (count(step) ?? 0), 0);
  const tokens = {
    input_tokens: sum(({ tokens }) => tokens && tokens.input + tokens.cache.read + tokens.cache.write),
    cached_input_tokens: sum(({ tokens }) => tokens?.cache.read),
    output_tokens: sum(({ tokens }) => tokens && tokens.output + tokens.reasoning),
    total_cost_usd: sum(({ cost }) => cost),
  };
  // A turn that stops at a tool call was stopped by a refused permission.
  const cutShort = (steps.at(-1)?.reason ?? "tool-calls") === "tool-calls";
  if (error && error.name !== "MessageAbortedError") {
    hook("failed", { session_id, error: error.data?.message ?? error.name });
  } else if (error || cutShort) {
    hook("interrupted", { session_id });
  } else {
    hook("finished", { session_id, last_assistant_message: answer, tokens });
  }
};

export const HoumaoPair = async () => {
  /** @type {Map<string, Turn>} */
  const turns = new Map();
  const subagents = new Set();
  hook("started", {});
  return {
    /** @type {(input: {sessionID: string}, output: {parts: Part[]}) => Promise<void>} */
    "chat.message": async ({ sessionID }, { parts }) => {
      const part = parts.find(({ type, synthetic }) => type === "text" && !synthetic);
      if (subagents.has(sessionID) || !part) return;
      // The other CLIs trim the space that ends a paste.
      part.text = part.text?.trimEnd();
      turns.set(sessionID, { prompt: part.messageID, steps: turns.get(sessionID)?.steps ?? [] });
      hook("accepted", { session_id: sessionID, prompt: part.text });
    },
    /** @type {(input: {event: {type: string, properties: Properties}}) => Promise<void>} */
    event: async ({ event: { type, properties } }) => {
      const { sessionID, part, error, info } = properties;
      if (type === "session.created" && info?.parentID) subagents.add(info.id);
      const turn = turns.get(sessionID);
      if (!turn) return;
      // When its retries run out, only the reply carries the error.
      turn.error = (type === "session.error" ? error : info?.parentID === turn.prompt ? info?.error : null) ?? turn.error;
      if (part?.type === "step-finish") turn.steps.push(part);
      if (part?.type === "text" && part.messageID !== turn.prompt) turn.answer = part.text;
      if (info?.parentID && info.parentID === turn.prompt) turn.begun = true;
      // Steps without a reply to this prompt are the last turn's, and so is this rest.
      const isEarlier = !turn.begun && !turn.error && turn.steps.length > 0;
      if (type === "session.idle" && isEarlier) {
        turn.steps = [];
        turn.answer = undefined;
      } else if (type === "session.idle") {
        turns.delete(sessionID);
        reportEnd(sessionID, turn);
      }
    },
  };
};
