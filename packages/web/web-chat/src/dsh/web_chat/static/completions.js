// Suggests commands and their arguments while a line begins with a slash.

import { act } from "/static/_/api.js";
import { all, byId } from "/static/_/dom.js";
import { fieldsOf } from "/static/_/forms.js";

/** @typedef {{name: string, usage: string, description: string, values: string[]}} Command */

/** @type {Promise<Command[]> | undefined} asked for once for each line */
let commands;

/** @param {HTMLTextAreaElement | null} area */
export async function suggest(area) {
  if (!area?.form || !area.value.startsWith("/")) {
    commands = undefined;
    return byId("completions")?.replaceChildren();
  }
  const { session } = fieldsOf(area.form, null);
  commands ??= act("chat.commands", { session }).then(
    (it) => it.data,
    () => [],
  );
  const known = await commands;
  const [, name, argument] = /^\/(\S*)(?: (\S*))?$/.exec(area.value) ?? [];
  const values = known.find((it) => it.name === name)?.values ?? [];
  const items =
    argument === undefined
      ? known
          .filter((it) => name !== undefined && it.name.startsWith(name))
          .map((it) => item(`/${it.name} `, `/${it.name} ${it.usage}`, it.description))
      : values.filter((it) => it.includes(argument)).map((it) => item(`/${name} ${it}`, it, ""));
  // An argument is only ever suggested: Enter takes the line as it is.
  if (argument === undefined && items[0]) items[0].ariaSelected = "true";
  byId("completions")?.replaceChildren(...items);
}

/**
 * @param {string} text
 * @param {string} label
 * @param {string} description
 */
function item(text, label, description) {
  const element = Object.assign(document.createElement("li"), { role: "option" });
  element.dataset.text = text;
  element.append(Object.assign(document.createElement("code"), { textContent: label }));
  element.append(Object.assign(document.createElement("span"), { textContent: description }));
  return element;
}

/**
 * Whether the list took the key.
 * @param {KeyboardEvent} event
 * @param {(text: string) => void} write
 */
export function completionKey(event, write) {
  const area = /** @type {HTMLTextAreaElement} */ (event.target);
  const items = all("#completions li");
  const at = items.findIndex((it) => it.ariaSelected === "true");
  if (!items.length) return false;
  const text = items[Math.max(at, 0)].dataset.text ?? "";
  if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    const next = items.at(event.key === "ArrowUp" ? Math.max(at, 0) - 1 : (at + 1) % items.length);
    for (const it of items) it.ariaSelected = String(it === next);
    next?.scrollIntoView({ block: "nearest" });
  } else if (event.key === "Escape") {
    suggest(null);
  } else if (event.key === "Tab" || (event.key === "Enter" && at >= 0)) {
    const whole = text.trim() === area.value.trim() || !text.startsWith(area.value.split(" ")[0]);
    if (event.key === "Enter" && whole) return false;
    write(text);
    suggest(area);
  } else return false;
  return true;
}
