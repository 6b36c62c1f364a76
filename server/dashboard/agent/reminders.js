import { Refusal, call, pathOf, post } from "../api.js";
import { ask, badge, button, check, empty, field, fill, h, list } from "../dom.js";
import { clock, length } from "../format.js";

const SHOWN = 200;

/** As a `datetime-local` input spells it. @param {number} time */
const local = (time) => new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

/** @param {string} path @param {Schemas["Reminder"]} [old] */
function edit(path, old) {
  const title = h("input", { required: true, value: old?.title ?? "" });
  const text = h("textarea", { required: true, rows: 3, value: old?.prompt ?? old?.send_keys?.sequence ?? "" });
  const due = h("input", { type: "datetime-local", required: true, defaultValue: local(old ? Date.parse(old.next_due_at_utc) : Date.now() + 1_800_000) });
  const minutes = h("input", { type: "number", min: "0", step: "any", placeholder: "Never", value: old?.interval_seconds ? `${old.interval_seconds / 60}` : "" });
  const paused = h("input", { checked: old?.paused ?? false });
  const save = () => {
    const interval_seconds = 60 * minutes.valueAsNumber || null;
    /** @type {Schemas["ReminderDefinition"]} */
    const reminder = {
      title: title.value,
      ...(old?.send_keys ? { send_keys: { ...old.send_keys, sequence: text.value } } : { prompt: text.value }),
      mode: interval_seconds ? "repeat" : "one_off",
      interval_seconds,
      deliver_at_utc: old && due.value === due.defaultValue ? old.next_due_at_utc : new Date(due.value).toISOString(),
      ranking: old?.ranking ?? "after_all",
      paused: paused.checked,
    };
    return old ? call(`${path}/${old.reminder_id}`, { method: "PUT", body: reminder }) : post(path, { reminders: [reminder] });
  };
  const times = h("div", "pair", field("Due", due), field("Repeat every (minutes)", minutes));
  ask(old ? "Edit reminder" : "New reminder", "Save", save, field("Title", title), field(old?.send_keys ? "Keys" : "Prompt", text), times, check("Paused", paused));
}

/** @type {import("../views/agent.js").Panel} */
export function reminders(live, signal, agent) {
  const [path, entries, note] = [pathOf(agent, "/gateway/reminders"), h("ul", "entries"), h("div")];

  /** @param {Schemas["Reminder"]} reminder */
  function entry(reminder) {
    const { reminder_id, paused, interval_seconds: interval } = reminder;
    const when = `${clock(reminder.next_due_at_utc)}${interval ? `, then every ${length(1000 * interval)}` : ""}`;
    const remove = button("Remove", () => call(`${path}/${reminder_id}`, { method: "DELETE" }), "quiet");
    return h(
      "li",
      {},
      h("p", "meta", badge(paused ? "paused" : reminder.delivery_state), h("span", "grow", when), button("Edit", () => edit(path, reminder), "quiet"), remove),
      h("strong", "text", reminder.title),
      h("p", "text", reminder.prompt ?? reminder.send_keys?.sequence),
      reminder.selection_state === "blocked" && h("p", "soft", "It waits for the reminders above it."),
    );
  }

  const show = list(entries, (reminder) => reminder.reminder_id, entry);
  live.reload(signal, (change) => change.agent_id === agent.agent_id && change.kind !== "request", async () => {
    try {
      /** @type {Schemas["ReminderList"]} */
      const { reminders: all } = await call(path);
      show(all.slice(0, SHOWN));
      const more = all.length > SHOWN && h("p", "soft", `And ${all.length - SHOWN} more.`);
      fill(note, all.length ? more : empty("No reminders", "A reminder prompts the agent later, once or again and again."));
    } catch (error) {
      if (error instanceof Refusal) fill(note, empty("Reminders are suspended", error.message));
    }
  });
  return h("div", "stack", h("div", "actions", button("New reminder", () => edit(path))), entries, note);
}
