// The agent's live screen, which takes keys only once the user has asked for that.

import { follow, pathOf, post } from "../api.js";
import { button, explain, h, notify } from "../dom.js";
import { Terminal } from "../vendor/xterm.mjs";
import "./xterm-styles.js";

/** A cell's width, as a share of the font's size. */
const CELL = 0.603;
const [SMALLEST_FONT, LARGEST_FONT] = [10, 14];
/** The daemon knows which form of an arrow the CLI wants. @type {Record<string, string>} */
const ARROWS = { "\x1b[A": "Up", "\x1b[B": "Down", "\x1b[C": "Right", "\x1b[D": "Left" };
/** Keys that a phone lacks. */
const KEYS = { Esc: "\x1b", Tab: "\t", "↑": "\x1b[A", "↓": "\x1b[B", Enter: "\r", "Ctrl+C": "\x03" };

/** @type {import("../views/agent.js").Panel} */
export function terminal(live, signal, agent) {
  const xterm = new Terminal({
    disableStdin: true,
    convertEol: true,
    scrollback: 0,
    cursorInactiveStyle: "none",
    fontFamily: getComputedStyle(document.body).getPropertyValue("--mono"),
    theme: { background: "#11131a", foreground: "#d9dce6" },
  });
  const [screen, status] = [h("div", "screen"), h("span", {}, "Read-only")];

  let typed = Promise.resolve();
  const type = (/** @type {string} */ keys) => {
    const body = keys in ARROWS ? { sequence: `<[${ARROWS[keys]}]>` } : { sequence: keys, escape_special_keys: true };
    typed = typed.then(() => post(pathOf(agent, "/gateway/control/send-keys"), body)).then(
      () => {},
      (error) => {
        // The rest of a line with a hole in it could mean something else.
        take(false);
        notify(explain(error), "bad");
      },
    );
  };
  const keys = h("span", { className: "actions", hidden: true }, ...Object.entries(KEYS).map(([name, sent]) => button(name, () => type(sent))));
  const toggle = button("Take the keyboard", () => take(keys.hidden === true));
  function take(/** @type {boolean} */ isTaken) {
    [xterm.options.disableStdin, keys.hidden] = [!isTaken, !isTaken];
    toggle.textContent = isTaken ? "Release" : "Take the keyboard";
    status.textContent = isTaken ? "Your keys go to the agent. Shift+Esc releases." : "Read-only";
    (isTaken ? xterm : toggle).focus();
  }
  xterm.onData(type);
  xterm.attachCustomKeyEventHandler((event) => {
    if (event.shiftKey && event.key === "Escape") take(false);
    return !keys.hidden;
  });

  const fit = () => {
    if (!xterm.element && screen.isConnected) xterm.open(screen);
    const size = Math.floor((10 * (screen.clientWidth - 26)) / xterm.cols / CELL) / 10;
    xterm.options.fontSize = Math.min(Math.max(size, SMALLEST_FONT), LARGEST_FONT);
  };
  const resizing = new ResizeObserver(() => requestAnimationFrame(fit));
  resizing.observe(screen);
  const data = (/** @type {Schemas["ScreenText"]} */ { text, columns, rows, cursor_row, cursor_column }) => {
    // Rows below both the text and the cursor are blank.
    const used = Math.max(text.split("\n").length, cursor_row + 1) + 1;
    const height = Math.min(rows, Math.max(used, xterm.rows));
    if (columns !== xterm.cols || height !== xterm.rows) xterm.resize(columns, height);
    fit();
    // Bracketed paste keeps a pasted newline from submitting.
    xterm.write(`\x1b[?2004h\x1b[0m\x1b[H\x1b[J${text}\x1b[${cursor_row + 1};${cursor_column + 1}H`);
  };

  // Each launch has a pane of its own, and a stopped agent has none.
  let [pid, following] = [/** @type {unknown} */ (NaN), new AbortController()];
  live.show(signal, () => {
    const now = live.agents?.get(agent.agent_id)?.pid;
    if (now === pid) return;
    following.abort();
    [pid, following, toggle.hidden] = [now, new AbortController(), !now];
    [xterm.options.disableStdin, keys.hidden, toggle.textContent] = [true, true, "Take the keyboard"];
    status.textContent = now ? "Read-only" : "It is not running.";
    if (now) follow(pathOf(agent, "/screen?follow=true&ansi=true"), AbortSignal.any([signal, following.signal]), { data });
  });
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    xterm.dispose();
  });
  return h("section", { className: "terminal-frame", ariaLabel: "Terminal" }, h("div", "toolbar", status, keys, toggle), screen);
}
