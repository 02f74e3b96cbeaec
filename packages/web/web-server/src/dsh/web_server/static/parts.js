// Puts the server's HTML into the page, changing only what differs, so that focus, selection,
// typed text and opened sections stay as they are. The children of `data-own` are a script's.

/** @type {Map<string, string>} */
const parts = new Map();
/** @type {WeakMap<Element, string>} the HTML that each part's element shows */
const shown = new WeakMap();
/** @type {WeakMap<Element, boolean>} whether the server last drew a `details` open */
const drawnOpen = new WeakMap();

const SCRIPTED = new Set(["aria-busy", "src", "style"]); // never set by the server

// The only way in which HTML enters the page. The server has escaped all text in it.
const rules = { createHTML: (/** @type {string} */ html) => html };
const policy = /** @type {any} */ (globalThis).trustedTypes?.createPolicy("dsh", rules) ?? rules;

export const forgetParts = () => parts.clear();

/** @param {Record<string, string | null>} changes */
export function showParts(changes) {
  for (const [name, html] of Object.entries(changes)) {
    if (html === null) parts.delete(name);
    else parts.set(name, html);
  }
  fillAll(document.body);
}

/** @param {Element} root */
function fillAll(root) {
  for (const element of root.querySelectorAll("[data-part]")) {
    const html = parts.get(element.getAttribute("data-part") ?? "");
    if (html === undefined || html === shown.get(element) || !element.isConnected) continue;
    shown.set(element, html);
    const template = document.createElement("template");
    template.innerHTML = policy.createHTML(html);
    for (const it of template.content.querySelectorAll("details")) drawnOpen.set(it, it.open);
    morphChildren(element, template.content);
    fillAll(element);
  }
}

/** @param {Node} node */
const keyOf = (node) =>
  node instanceof Element ? node.getAttribute("data-part") || node.getAttribute("id") : null;

/**
 * @param {Element} parent
 * @param {Node} wanted
 */
function morphChildren(parent, wanted) {
  const wantedKeys = new Set([...wanted.childNodes].map(keyOf));
  const keyed = new Map();
  for (const child of [...parent.childNodes]) {
    const key = keyOf(child);
    if (key && wantedKeys.has(key)) keyed.set(key, child);
    else if (key) child.remove();
  }
  let next = parent.firstChild;
  for (const node of [...wanted.childNodes]) {
    const key = keyOf(node);
    const match = key ? keyed.get(key) : next && !keyOf(next) ? next : null;
    keyed.delete(key);
    if (match?.nodeName !== node.nodeName) {
      parent.insertBefore(node, next);
      continue;
    }
    // Moving an element would cost it its focus, so what lies before it goes instead.
    while (next && next !== match && !keyOf(next)) next = removed(next);
    if (match === next) next = match.nextSibling;
    else parent.insertBefore(match, next);
    morph(match, node);
  }
  while (next) next = removed(next);
}

/** @param {ChildNode} node */
function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/**
 * @param {Node} node
 * @param {Node} wanted
 */
function morph(node, wanted) {
  if (!(node instanceof Element && wanted instanceof Element)) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  if (node.hasAttribute("data-part")) return;
  const valueChanged = node.getAttribute("value") !== wanted.getAttribute("value");
  morphAttributes(node, wanted);
  if (node instanceof HTMLInputElement && valueChanged && node !== document.activeElement) {
    node.value = node.defaultValue;
  }
  if (!node.hasAttribute("data-own")) morphChildren(node, wanted);
}

/**
 * @param {Element} node
 * @param {Element} wanted
 */
function morphAttributes(node, wanted) {
  const open = wanted.hasAttribute("open");
  const leftToPerson = node instanceof HTMLDialogElement || drawnOpen.get(node) === open;
  if (node instanceof HTMLDetailsElement) drawnOpen.set(node, open);
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    const scripted = SCRIPTED.has(name) || (name === "open" && leftToPerson);
    if (scripted || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
    if (node instanceof HTMLOptionElement && name === "selected") node.selected = value !== null;
  }
}
