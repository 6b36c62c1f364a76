import { pathOf, post } from "../api.js";
import { ask, badge, button, empty, field, h, list } from "../dom.js";
import { distance } from "../format.js";

const SHOWN = 100;

/** @param {Schemas["Participant"]} participant */
const nameOf = ({ address }) => address.replace(/@.*/, "").replace("HOUMAO-", "");

/** @type {import("../views/agent.js").Panel} */
export function mail(live, signal, agent) {
  const route = (/** @type {string} */ verb) => pathOf(agent, `/mail/${verb}`);
  const boxes = ["inbox", "sent", "archive"].map((name) => h("option", {}, name));
  const box = h("select", { ariaLabel: "Mailbox", onchange: () => reload() }, ...boxes);
  const [entries, nothing] = [h("ul", "entries"), empty("No mail here", "Agents write to each other, and you can write to them.")];
  nothing.hidden = true;

  function compose() {
    const [subject, text] = [h("input", { required: true }), h("textarea", { required: true, rows: 6 })];
    const send = () => post(route("post"), { subject: subject.value, body_content: text.value });
    ask(`Mail to ${agent.agent_name}`, "Send", send, field("Subject", subject), field("Message", text));
  }

  /** @param {Schemas["Message"]} message */
  function entry(message) {
    const { message_ref, unread, archived } = message;
    const [isSent, text] = [message.box === "sent", h("p", "text", message.body_preview)];
    const mark = (/** @type {string} */ label, /** @type {object} */ change) =>
      !isSent && button(label, () => post(route("mark"), { message_refs: [message_ref], ...change }), "quiet");
    // Only a peek, so that the agent still finds it unread.
    const open = button("Open", async () => {
      /** @type {Schemas["OneMessage"]} */
      const whole = await post(route("peek"), { message_ref, box: message.box });
      text.textContent = whole.message.body_text ?? "";
    }, "quiet");
    const other = isSent ? `to ${message.to.map(nameOf).join(", ")}` : `from ${nameOf(message.sender)}`;
    return h(
      "li",
      {},
      h("p", "meta", unread && badge("unread"), h("span", "grow", `${other} · `, distance(message.created_at_utc), " ago")),
      h("strong", "text", message.subject),
      text,
      message.attachments.length > 0 && h("p", "soft", `Attached: ${message.attachments.map((file) => file.label).join(", ")}`),
      h("p", "meta", open, mark(unread ? "Mark read" : "Mark unread", { read: unread }), mark(archived ? "Unarchive" : "Archive", { archived: !archived })),
    );
  }

  const show = list(entries, (message) => message.message_ref, entry);
  const reload = live.reload(signal, (change) => change.agent_id === agent.agent_id && change.kind === "mail", async () => {
    /** @type {Schemas["MailList"]} */
    const { messages } = await post(route("list"), { box: box.value, limit: SHOWN });
    show(messages);
    nothing.hidden = messages.length > 0;
  });
  return h("div", "stack", h("div", "actions", button("New mail", compose), box), entries, nothing);
}
