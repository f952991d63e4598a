// Runs `steps` on the loaded page, and then replaces the page with what they return, as JSON.
function probe(steps) {
  const errors = [];
  addEventListener("error", (event) => errors.push(event.message));
  addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));
  addEventListener("load", () => {
    let value = null;
    try {
      value = steps();
    } catch (error) {
      errors.push(error.stack);
    }
    const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
    document.body.textContent = JSON.stringify({ errors, value }).replace(/[<>&\u007f-\uffff]/g, escaped);
  });
}

const shown = (selector) => [...document.querySelectorAll(selector)].filter((it) => it.getClientRects().length > 0);
const texts = (selector) => shown(selector).map((it) => it.textContent);
const named = (selector, text) => shown(selector).find((it) => it.textContent.startsWith(text));
const click = (element) => element.dispatchEvent(new MouseEvent("click", { bubbles: true }));
const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const fact = (name) => named(".details dt", name)?.nextElementSibling.textContent;
const selectedOp = () => shown(".details h2")[0]?.firstChild.textContent.trim();
const outline = (node) => node.querySelector(".box").getBoundingClientRect();

function isInView(node) {
  const [inner, outer] = [outline(node), shown(".canvas")[0].getBoundingClientRect()];
  const isAcross = inner.left >= outer.left && inner.right <= outer.right;
  return isAcross && inner.top >= outer.top && inner.bottom <= outer.bottom;
}

// No node covers another, and none has text outside its box.
function isTidy() {
  const boxes = shown(".node").map(outline);
  const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const spills = (text) => text.getBoundingClientRect().right > outline(text.parentElement).right;
  const isCrowded = boxes.some((a) => boxes.some((b) => overlap(a, b)));
  return boxes.length > 0 && !isCrowded && !shown(".node > text").some(spills);
}
