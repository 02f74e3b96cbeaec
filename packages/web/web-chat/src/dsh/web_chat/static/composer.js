// The message box. What is typed is stored until the server has it, under a key that stays the
// same, so that neither a reload nor a lost reply drops a message or sends it twice.

import { act, randomKey } from "/static/_/api.js";
import { byId, on, onAppear, toast } from "/static/_/dom.js";
import { fieldsOf, follow } from "/static/_/forms.js";
import { completionKey, suggest } from "./completions.js";
import { restoreFiles, takeFiles } from "./files.js";
import { toEnd } from "./log.js";

/** @typedef {{draft: string, fields: Record<string, any>}} Unsent */
const UNSENT = "dsh.unsent.";

const box = () => /** @type {HTMLTextAreaElement | null} */ (byId("text"));

/** @param {string} text */
function write(text, area = box()) {
  if (!area?.form) return;
  area.value = text;
  store(`dsh.draft.${area.form.dataset.draft}`, text);
  area.style.height = "auto";
  area.style.height = `${area.scrollHeight}px`;
  document.body.classList.toggle("typed", text !== "");
}

/**
 * @param {string} name
 * @param {string} value
 */
function store(name, value) {
  try {
    if (value) sessionStorage.setItem(name, value);
    else sessionStorage.removeItem(name);
  } catch {
    // Storage is full. The text is still in the box, or on its way.
  }
}

/**
 * Puts text back, before whatever has been typed since.
 * @param {string} text
 */
function giveBack(text, draft = box()?.form?.dataset.draft) {
  const name = `dsh.draft.${draft}`;
  const joined = [text, sessionStorage.getItem(name)].filter(Boolean).join("\n\n");
  if (box()?.form?.dataset.draft === draft) write(joined);
  else store(name, joined);
}

/**
 * @param {string} key
 * @param {Unsent} message
 * @param {import("./files.js").Attached[]} files
 */
async function deliver(key, message, files = []) {
  try {
    follow(await act("chat.send", { ...message.fields, files }, key));
  } catch (error) {
    giveBack(message.fields.text, message.draft);
    restoreFiles(files);
    toast(/** @type {Error} */ (error).message, "error");
  }
  store(UNSENT + key, "");
}

/**
 * @param {HTMLFormElement} form
 * @param {object} more
 */
function send(form, more) {
  const fields = { ...fieldsOf(form, null), ...more };
  const files = takeFiles();
  if (!fields.text.trim() && !files.length) return;
  const [key, message] = [randomKey(), { draft: form.dataset.draft ?? "", fields }];
  // Files are too large to store, so a reload leaves their message as a draft instead.
  store(UNSENT + key, JSON.stringify({ ...message, withFiles: files.length > 0 }));
  write("");
  suggest(null);
  toEnd();
  deliver(key, message, files);
}

on("submit", "#message", (form, event) => {
  event.preventDefault();
  send(form, { when: event.submitter?.getAttribute("value") ?? "steer" });
  box()?.focus();
});

// On the body, to come before the page's own keys.
document.body.addEventListener("keydown", (event) => {
  const area = box();
  if (!area?.form || event.target !== area || event.isComposing) return;
  if (completionKey(event, write)) return event.preventDefault();
  if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    send(area.form, { when: event.altKey ? "queue" : "steer" });
  }
});

on("input", "#text", (area) => {
  write(area.value, area);
  suggest(area);
});

on("mousedown", "#completions li", (item, event) => {
  event.preventDefault();
  write(item.dataset.text);
  suggest(box());
});

onAppear("#text", (area) => {
  write(sessionStorage.getItem(`dsh.draft.${area.form.dataset.draft}`) ?? "", area);
});

document.addEventListener("dsh:draft", (event) => {
  giveBack(/** @type {CustomEvent<string>} */ (event).detail);
});

for (const [name, value] of Object.entries(sessionStorage)) {
  if (!name.startsWith(UNSENT)) continue;
  const message = JSON.parse(value);
  if (message.withFiles) {
    giveBack(message.fields.text, message.draft);
    store(name, "");
  } else deliver(name.slice(UNSENT.length), message);
}
