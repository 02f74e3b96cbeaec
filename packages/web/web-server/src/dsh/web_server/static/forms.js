// A `<form data-action>` runs that action with its fields. `data-auto` submits it on a change.

import { act } from "./api.js";
import { all, on, toast } from "./dom.js";
import { go } from "./socket.js";

/**
 * Names that end in `[]` make lists, and `a.b` an object.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
export function fieldsOf(form, submitter) {
  /** @type {Record<string, any>} */
  const fields = Object.create(null);
  for (const [path, value] of new FormData(form, submitter)) {
    const [, outer, name, list] = /^(?:(\w+)\.)?(.*?)(\[\])?$/s.exec(path) ?? [];
    if (outer) fields[outer] ??= Object.create(null);
    const holder = outer ? fields[outer] : fields;
    holder[name] = list ? [...(holder[name] ?? []), value] : value;
  }
  return fields;
}

/** @param {import("./api.js").Reply} reply */
export function follow(reply) {
  if (reply.toast) toast(reply.toast);
  if (reply.go) go(reply.go, all("dialog[open]").length > 0);
  if (reply.draft) document.dispatchEvent(new CustomEvent("dsh:draft", { detail: reply.draft }));
}

on("submit", "form[data-action]", async (form, event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  const [problem] = all("[data-error]", form);
  problem?.replaceChildren();
  form.ariaBusy = "true";
  try {
    const action = event.submitter?.dataset.action ?? form.dataset.action;
    follow(await act(action, fieldsOf(form, event.submitter)));
    for (const secret of all("[type=password]", form)) Object.assign(secret, { value: "" });
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    if (problem?.isConnected) problem.textContent = message;
    else toast(message, "error");
    if (form.hasAttribute("data-auto")) form.reset();
  } finally {
    form.ariaBusy = null;
  }
});

on("change", "form[data-auto]", (form) => form.requestSubmit());
