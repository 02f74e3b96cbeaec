// What attributes in the server's HTML mean, other than forms: links, dialogs, menus and keys.

import { all, on, onAppear, onDrawn } from "./dom.js";
import { setLanguage, switchTheme } from "./preferences.js";
import { go, report, setQuery } from "./socket.js";

const body = document.body;

// Within `data-merge`, a link changes only the names that it gives of the query.
on("click", "a[href^='/'], a[href^='?']", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  body.classList.remove("navigation");
  const href = link.getAttribute("href");
  if (href.startsWith("?") && link.closest("[data-merge]")) {
    setQuery(Object.fromEntries(new URLSearchParams(href)));
  } else go(href, link.closest("[data-replace]") !== null);
});

on("click", "[data-focus]", (element, event) => {
  event.preventDefault();
  all(element.dataset.focus)[0]?.focus();
});

on("click", "[data-toggle]", (element) => body.classList.toggle(element.dataset.toggle));
on("click", "[data-theme]", switchTheme);

on("click", "[data-language]", (button) => {
  setLanguage(button.dataset.language);
  report();
});

on("click", "[data-copy]", async (button) => {
  await navigator.clipboard.writeText(button.nextElementSibling.textContent);
  button.classList.add("done");
  setTimeout(() => button.classList.remove("done"), 1500);
});

on("input", "[data-query]", (input) => {
  const cleared = (input.dataset.clears ?? "")
    .split(" ")
    .map((/** @type {string} */ it) => [it, ""]);
  setQuery({ ...Object.fromEntries(cleared), [input.dataset.query]: input.value });
});

onAppear("dialog", (dialog) => {
  dialog.showModal();
  if (!dialog.querySelector("[autofocus]")) dialog.focus();
  dialog.addEventListener("cancel", (/** @type {Event} */ event) => {
    event.preventDefault();
    go(dialog.dataset.back, true);
  });
});

onAppear("[data-autofocus]", (element) => {
  const active = /** @type {HTMLInputElement | null} */ (document.activeElement);
  if (!active?.matches("input, textarea") || !active.value) element.focus({ preventScroll: true });
});

onAppear("[data-reveal]", (element) =>
  element.scrollIntoView({ block: "nearest", inline: "nearest" }),
);

document.addEventListener("click", (event) => {
  const target = /** @type {Element} */ (event.target);
  for (const menu of all("details.menu[open]")) {
    if (!menu.firstElementChild?.contains(target)) menu.removeAttribute("open");
  }
});

// A `data-more` link moves a list's window when it comes near the screen.
function loadMore() {
  if (body.classList.contains("loading")) return;
  for (const link of all("[data-more]")) {
    const list = link.closest("[data-scroll]")?.getBoundingClientRect();
    const { top, bottom, height } = link.getBoundingClientRect();
    if (list && height && bottom > list.top - 600 && top < list.bottom + 600) {
      return go(link.getAttribute("href") ?? "", true);
    }
  }
}
document.addEventListener("scroll", loadMore, { capture: true, passive: true });
onDrawn(loadMore);

// `data-key` names the key that presses an element: "j", or "mod+k" with Ctrl or Cmd, or "alt+n".
document.addEventListener("keydown", (event) => {
  if (event.isComposing || event.defaultPrevented || all("dialog[open]").length) return;
  if (event.key === "Escape" && (body.matches(".navigation") || all("details.menu[open]").length)) {
    body.classList.remove("navigation");
    return body.click();
  }
  const modifier = event.ctrlKey || event.metaKey ? "mod+" : event.altKey ? "alt+" : "";
  const field = /** @type {Element} */ (event.target).closest("input, textarea, select");
  // On a Mac, Alt with a letter types another character.
  const typed = !modifier || (event.altKey && !/^[a-z]$/.test(event.key));
  if (field && typed && !(event.key === "Escape" && field.matches("[data-escapes]"))) return;
  const name = modifier + (event.altKey ? event.code.replace("Key", "") : event.key).toLowerCase();
  const element = all("[data-key]").find((it) => it.dataset.key?.split(" ").includes(name));
  if (!element) return;
  event.preventDefault();
  element.click();
});
