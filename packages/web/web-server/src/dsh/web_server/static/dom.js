// Typed short forms of what the other modules do with the document.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} selector
 * @param {ParentNode} root
 */
export const all = (selector, root = document) =>
  /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);

/**
 * Listens on the document, so that it holds for elements that are drawn later.
 * @template {keyof DocumentEventMap} K
 * @param {K} type
 * @param {string} selector
 * @param {(element: any, event: DocumentEventMap[K]) => unknown} listener
 */
export function on(type, selector, listener) {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element) listener(element, event);
  });
}

/** @param {() => void} listener called after each frame */
export const onDrawn = (listener) => document.addEventListener("dsh:drawn", listener);

/**
 * @param {string} selector
 * @param {(element: any) => unknown} listener called once for each element that appears
 */
export function onAppear(selector, listener) {
  const seen = new WeakSet();
  onDrawn(() => {
    for (const element of all(selector)) {
      if (!seen.has(element)) {
        seen.add(element);
        listener(element);
      }
    }
  });
}

/** @param {string} text */
export function toast(text, kind = "") {
  const note = Object.assign(document.createElement("p"), { textContent: text, className: kind });
  const toasts = byId("toasts");
  toasts.append(note);
  toasts.togglePopover(false); // showing it anew puts it above any open dialog
  toasts.togglePopover(true);
  note.onclick = () => getSelection()?.isCollapsed && note.remove();
  setTimeout(() => note.remove(), kind === "error" ? 12_000 : 4000);
}
