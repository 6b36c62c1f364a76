// xterm.js styles itself with <style> elements and style attributes, which the content security
// policy forbids. The elements that it gets from this document do the same through the CSSOM.

function styleElement() {
  const [element, sheet] = [document.createElement("template"), new CSSStyleSheet()];
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  Object.defineProperty(element, "textContent", { set: (rules) => sheet.replaceSync(rules) });
  element.remove = () => (document.adoptedStyleSheets = document.adoptedStyleSheets.filter((other) => other !== sheet));
  return element;
}

/** @param {string} tag */
function createElement(tag) {
  if (tag === "style") return styleElement();
  const element = document.createElement(tag);
  element.setAttribute = (name, value) => {
    if (name === "style") element.style.cssText = value;
    else Element.prototype.setAttribute.call(element, name, value);
  };
  return element;
}

export const confinedDocument = () =>
  new Proxy(document, {
    get(real, name) {
      const member = Reflect.get(real, name);
      return name === "createElement" ? createElement : member instanceof Function ? member.bind(real) : member;
    },
  });
