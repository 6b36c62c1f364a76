// Signing in, and choosing the view that the address names.

import { call, token } from "./api.js";
import { check, field, fill, form, h } from "./dom.js";
import { Live } from "./live.js";
import { needsAPerson } from "./views/attention.js";
import { fleetView } from "./views/fleet.js";

const THEME = "houmao-theme";
const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const [main, offline, signOut] = ["main", "#offline", "#sign-out"].map(find);

/** @param {Live} live @param {AbortSignal} signal */
async function viewOfAddress(live, signal) {
  const [, view, id] = location.hash.split("/");
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === (view === "night" ? "#/night" : "#/") ? "page" : null;
  }
  if (view !== "night" && view !== "agents") return fleetView(live, signal);
  const { draw } = await (view === "night" ? import("./views/night.js") : import("./views/agent.js"));
  return signal.aborted ? null : draw(live, signal, id);
}

function run() {
  const session = new AbortController();
  const live = new Live(session.signal, (state) => {
    offline.hidden = state !== "offline";
    if (state === "signed out") signIn(session);
  });
  live.show(session.signal, (agents) => {
    const count = agents.filter(needsAPerson).length;
    document.title = `${count ? `(${count}) ` : ""}Houmao Pair`;
  });
  let shown = new AbortController();
  const navigate = async () => {
    shown.abort();
    shown = new AbortController();
    const signal = AbortSignal.any([session.signal, shown.signal]);
    const view = await viewOfAddress(live, signal);
    if (!signal.aborted) fill(main, view);
  };
  addEventListener("hashchange", navigate, { signal: session.signal });
  signOut.hidden = !token.get();
  signOut.onclick = () => {
    token.forget();
    location.reload();
  };
  navigate();
}

/** @param {AbortController} session */
function signIn(session) {
  session.abort();
  token.forget();
  signOut.hidden = true;
  const [secret, lasting] = [h("input", { type: "password", required: true, autocomplete: "current-password" }), h("input")];
  const submit = async () => {
    await call("/houmao/server/current-instance", { headers: { Authorization: `Bearer ${encodeURIComponent(secret.value.trim())}` } });
    token.keep(secret.value.trim(), lasting.checked);
    run();
  };
  const advice = h("p", "soft", "On the daemon's machine, ", h("code", {}, "houmao token create phone"), " prints one.");
  const fields = [field("Token", secret), advice, check("Stay signed in on this device", lasting)];
  fill(main, form("card stack sign-in", submit, h("h1", {}, "Sign in"), ...fields, h("button", "primary", "Sign in")));
  secret.focus();
}

const { style } = document.documentElement;
style.colorScheme = localStorage.getItem(THEME) ?? "";
find("#theme").onclick = () => {
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  localStorage.setItem(THEME, style.colorScheme);
};
run();
