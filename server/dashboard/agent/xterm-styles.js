// xterm.js styles itself with <style> elements and style attributes, which the content security
// policy forbids. Once this module has run, the elements that it makes do the same through the CSSOM.

const create = document.createElement.bind(document);

function styleElement() {
  const [element, sheet] = [create("template"), new CSSStyleSheet()];
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  Object.defineProperty(element, "textContent", {
    set(rules) {
      sheet.replaceSync(rules);
    },
  });
  element.remove = () => (document.adoptedStyleSheets = document.adoptedStyleSheets.filter((other) => other !== sheet));
  return element;
}

function span() {
  const element = create("span");
  element.setAttribute = (name, value) => {
    if (name === "style") element.style.cssText = value;
    else Element.prototype.setAttribute.call(element, name, value);
  };
  return element;
}

document.createElement = (/** @type {string} */ tag) => (tag === "style" ? styleElement() : tag === "span" ? span() : create(tag));

await new Promise((onload) => document.head.append(Object.assign(create("link"), { rel: "stylesheet", href: "/dashboard/vendor/xterm.css", onload })));
export {};
