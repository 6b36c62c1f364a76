import { post } from "../api.js";
import { ask, check, field, h } from "../dom.js";

const TOOLS = ["claude", "codex", "gemini", "opencode", "droid", "generic"];

/** @param {import("../live.js").Activity[]} fleet */
export function askToLaunch(fleet) {
  const plain = /** @type {const} */ ({ autocapitalize: "off", spellcheck: false });
  const name = h("input", { ...plain, required: true, placeholder: "dev" });
  const tool = h("select", {}, ...TOOLS.map((word) => h("option", {}, word)));
  const folder = h("input", { ...plain, required: true, placeholder: "/path/on/the/daemon's/machine", value: fleet[0]?.working_directory ?? "" });
  const [model, launcher, words] = [h("input", plain), h("input", plain), h("textarea", { ...plain, rows: 2 })];
  const [headless, trust] = [h("input"), h("input")];

  async function launch() {
    /** @type {Partial<Schemas["Launch"]>} */
    const body = {
      agent_name: name.value.trim(),
      tool: tool.value,
      working_directory: folder.value.trim(),
      transport: headless.checked ? "headless" : "tui",
      trust: trust.checked,
      model: model.value.trim() || null,
      launcher: launcher.value.trim() || null,
      launcher_args: words.value.split("\n").filter((word) => word.trim()),
    };
    /** @type {Schemas["Activity"]} */
    const agent = await post("/houmao/agents", body);
    location.hash = `#/agents/${agent.agent_id}`;
  }

  const more = h("div", "stack", field("Model", model), field("Program to run", launcher), field("Its arguments, one a line", words));
  ask(
    "Launch an agent",
    "Launch",
    launch,
    h("div", "pair", field("Name", name), field("Tool", tool)),
    field("Folder", folder),
    check("Accept the CLI's folder-trust dialog", trust),
    check("Headless: a process for each turn, with no TUI", headless),
    h("details", {}, h("summary", {}, "More"), more),
  );
}
