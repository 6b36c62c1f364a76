// Building the page. Strings only ever become text nodes, so markup in them shows as written.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} [properties] Or its classes.
 * @param {...Child} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  fill(element, ...children);
  return element;
}

/** @param {Element} parent @param {...Child} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter((child) => typeof child === "string" || child instanceof Node));
}

/**
 * Returns a function that shows items in `parent`. It draws only those that have changed, and
 * leaves the keyboard's focus with its item.
 * @template T
 * @param {HTMLElement} parent @param {(item: T) => string} keyOf @param {(item: T) => HTMLElement} draw
 */
export function list(parent, keyOf, draw) {
  /** @type {Map<string, {look: string, element: HTMLElement}>} */
  let shown = new Map();
  return (/** @type {T[]} */ items) => {
    const [before, focused] = [shown, document.activeElement];
    shown = new Map();
    for (const item of items) {
      const [look, old] = [JSON.stringify(item), before.get(keyOf(item))];
      shown.set(keyOf(item), old?.look === look ? old : { look, element: draw(item) });
    }
    const controls = (/** @type {HTMLElement} */ element) => [...element.querySelectorAll("a, button, input")];
    const [key, holder] = [...before].find(([, { element }]) => element.contains(focused)) ?? [];
    for (const [key, old] of before) if (shown.get(key) !== old) old.element.remove();
    let next = parent.firstChild;
    for (const { element } of shown.values()) {
      if (element === next) next = element.nextSibling;
      else parent.insertBefore(element, next);
    }
    const heir = shown.get(key ?? "")?.element;
    if (heir && holder && focused !== document.activeElement) {
      // Never onto another button, which an Enter on its way would press.
      const same = controls(heir).find((control) => control.tagName === "A" && control.textContent === focused?.textContent);
      if (!same) heir.tabIndex = -1;
      /** @type {HTMLElement} */ (same ?? heir).focus({ preventScroll: true });
    }
  };
}

/** @param {unknown} error */
export const explain = (error) =>
  error instanceof Error && !(error instanceof TypeError) ? error.message : "The daemon did not answer.";

/** @param {string} text @param {string} [tone] */
export function notify(text, tone = "") {
  const notice = h("p", { className: `notice ${tone}`, onclick: () => notice.remove() }, text);
  document.querySelector("#notices")?.append(notice);
  setTimeout(() => notice.remove(), tone ? 10_000 : 4000);
}

/**
 * A button that ignores clicks while its action runs, and reports a failure.
 * @param {string} label @param {() => unknown} action @param {string} [className]
 */
export function button(label, action, className = "") {
  const element = h("button", { type: "button", className }, label);
  element.onclick = async () => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true";
    try {
      await action();
    } catch (error) {
      notify(explain(error), "bad");
    }
    element.ariaDisabled = null;
  };
  return element;
}

/**
 * A form that keeps what was typed until `submit` has succeeded, and shows why it did not.
 * @param {string} className @param {() => Promise<unknown>} submit @param {...Child} children
 */
export function form(className, submit, ...children) {
  const problem = h("p", { className: "problem", role: "alert" });
  const element = h("form", className, ...children, problem);
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    [element.ariaBusy, problem.textContent] = ["true", ""];
    await submit().then(
      () => element.reset(),
      (error) => (problem.textContent = explain(error)),
    );
    element.ariaBusy = null;
  };
  return element;
}

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => h("label", "field", h("span", {}, label), control);

/** @param {string} label @param {HTMLInputElement} box */
export const check = (label, box) => h("label", "check", Object.assign(box, { type: "checkbox" }), label);

/**
 * Shows a form over the page.
 * @param {string} title @param {string} verb @param {() => Promise<unknown>} submit @param {...Child} fields
 */
export function ask(title, verb, submit, ...fields) {
  const dialog = h("dialog", { ariaLabel: title, onclose: () => dialog.remove() });
  const actions = h("div", "actions end", button("Close", () => dialog.close()), h("button", "primary", verb));
  dialog.append(form("stack", () => submit().then(() => dialog.close()), h("h2", {}, title), ...fields, actions));
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} title @param {...Child} advice */
export const empty = (title, ...advice) => h("div", "empty", h("strong", {}, title), h("p", {}, ...advice));

/** @param {string} word */
export const badge = (word) => h("span", `badge ${word}`, word.replaceAll("_", " "));
