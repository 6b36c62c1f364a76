// Numbers and times, in short.

import { h } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {Schemas["TokenUse"]} tokens */
export const tokenCount = (tokens) => compact.format(tokens.input_tokens + tokens.output_tokens);

/** @param {number} milliseconds */
export function length(milliseconds) {
  const seconds = Math.floor(Math.abs(milliseconds) / 1000);
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 86_400) return `${Math.floor(seconds / 3600)}h ${Math.floor((seconds % 3600) / 60)}m`;
  return `${Math.floor(seconds / 86_400)}d`;
}

/** @param {HTMLTimeElement} element */
function tick(element) {
  const text = length(Date.now() - Date.parse(element.dateTime));
  if (element.textContent !== text) element.textContent = text;
  return element;
}

setInterval(() => document.querySelectorAll("time").forEach(tick), 1000);

/** How far a time is from now. It keeps itself true. @param {string} dateTime */
export const distance = (dateTime) => tick(h("time", { dateTime, onpointerenter: showExactly }));

/** @param {Event} event */
function showExactly({ currentTarget: element }) {
  if (element instanceof HTMLTimeElement) element.title = new Date(element.dateTime).toLocaleString();
}

/** With the weekday, unless it is today. @param {string | number} time */
export function clock(time) {
  const date = new Date(time);
  const weekday = date.toDateString() === new Date().toDateString() ? undefined : "short";
  return date.toLocaleString([], { weekday, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}
