// Calling the daemon's public API.

const TOKEN = "houmao-token";
/** The daemon sends a keep-alive every 15 seconds. */
const LONGEST_SILENCE = 40_000;

export class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** It is kept out of every URL, and is gone with the tab unless the user asks otherwise. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN),
  /** @param {string} secret @param {boolean} lasting */
  keep: (secret, lasting) => (lasting ? localStorage : sessionStorage).setItem(TOKEN, secret),
  forget: () => [localStorage, sessionStorage].forEach((storage) => storage.removeItem(TOKEN)),
};

/** @typedef {{method?: string, body?: unknown, signal?: AbortSignal, headers?: Record<string, string>}} Options */

/** @param {string} path @param {Options} options */
async function open(path, { method = "GET", body, signal, headers = {} }) {
  const secret = token.get();
  const response = await fetch(path, {
    method,
    signal,
    body: JSON.stringify(body),
    cache: "no-store",
    headers: { ...headers, ...(secret && { Authorization: `Bearer ${secret}` }) },
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  throw new Refusal(response.status, detail);
}

/** @template T @param {string} path @param {Options} [options] @returns {Promise<T>} */
export const call = async (path, options = {}) => (await open(path, options)).json();

/** @template T @param {string} path @param {unknown} [body] @returns {Promise<T>} */
export const post = (path, body = {}) => call(path, { method: "POST", body });

/** @param {{agent_id: string}} agent @param {string} [route] */
export const pathOf = (agent, route = "") => `/houmao/agents/${agent.agent_id}${route}`;

/**
 * A streamed reply, line by line. EventSource could not send the token.
 * @param {string} path @param {AbortSignal} signal @param {number} [patience]
 */
export async function* lines(path, signal, patience) {
  const silence = new AbortController();
  const { body } = await open(path, { signal: AbortSignal.any([signal, silence.signal]) });
  const reader = /** @type {NonNullable<typeof body>} */ (body).pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    for (;;) {
      const watchdog = patience && setTimeout(() => silence.abort(), patience);
      const { value } = await reader.read().finally(() => clearTimeout(watchdog));
      if (value === undefined) return;
      const whole = (unfinished + value).split("\n");
      unfinished = whole.pop() ?? "";
      yield* whole;
    }
  } finally {
    silence.abort();
  }
}

/**
 * Follows server-sent events, and connects again whenever the stream ends. A hidden tab lets go,
 * since a browser has only six connections for all of a site's tabs.
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {{data: (data: T) => void, opened?: () => void, lost?: (error: unknown) => void}} on
 */
export async function follow(path, signal, on) {
  for (let pause = 100; !signal.aborted; pause = Math.min(2 * pause, 2000)) {
    const flipped = new AbortController();
    document.addEventListener("visibilitychange", () => flipped.abort(), { signal: flipped.signal });
    const ended = AbortSignal.any([signal, flipped.signal]);
    let [error, isOpen] = [/** @type {unknown} */ (null), false];
    try {
      for await (const line of document.hidden ? [] : lines(path, ended, LONGEST_SILENCE)) {
        if (!isOpen) on.opened?.();
        [isOpen, pause] = [true, 100];
        if (line.startsWith("data:")) on.data(JSON.parse(line.slice(5)));
      }
    } catch (thrown) {
      error = thrown;
    }
    if (!ended.aborted) {
      if (!document.hidden) on.lost?.(error);
      await new Promise((resume) => {
        ended.addEventListener("abort", resume);
        if (!document.hidden) setTimeout(resume, pause);
      });
    }
    flipped.abort();
  }
}

/**
 * Has `work` run soon after each call, never twice at once, and with a pause between runs.
 * @param {() => Promise<unknown>} work @param {number} pause
 */
export function paced(work, pause) {
  let [isWanted, isRunning] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    for (isRunning = true; isWanted; await new Promise((resume) => setTimeout(resume, pause))) {
      isWanted = false;
      // The event stream reports a lost daemon, and its return runs everything again.
      await work().catch(() => {});
    }
    isRunning = false;
  };
}
