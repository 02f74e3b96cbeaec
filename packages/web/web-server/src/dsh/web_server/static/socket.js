// Tells the server where this tab is, and shows what it sends. A new socket starts afresh.

import { login, token } from "./api.js";
import { loadAssets } from "./assets.js";
import { all, byId } from "./dom.js";
import { forgetParts, showParts } from "./parts.js";
import { language } from "./preferences.js";
import { keepingScroll } from "./scroll.js";

/** @typedef {{parts: Record<string, string | null>, title?: string, number?: number, assets?: string[]}} Frame */

/** @type {WebSocket | undefined} */
let socket;
let failures = 0;
let asked = 0;

/** Reports the address and language as they are now. */
export function report() {
  document.documentElement.lang = language();
  if (socket?.readyState !== WebSocket.OPEN) return;
  const url = location.pathname + location.search;
  document.body.classList.add("loading");
  socket.send(JSON.stringify({ type: "go", url, language: language(), number: ++asked }));
}

/** @param {string} url */
export function go(url, replace = false) {
  const target = new URL(url, location.href);
  if (target.origin !== location.origin) return;
  history[replace || target.href === location.href ? "replaceState" : "pushState"](
    null,
    "",
    target,
  );
  report();
}

/** @param {Record<string, string>} changes an empty value removes the name */
export function setQuery(changes) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  go(url.href, true);
}

export function connect() {
  document.documentElement.lang = language();
  const url = `${location.origin.replace("http", "ws")}/api/socket`;
  const own = new WebSocket(url, ["dsh", token() || "none"]);
  socket = own;
  own.onopen = () => {
    failures = 0;
    forgetParts();
    setState("online");
    report();
  };
  own.onmessage = async (message) => {
    await show(JSON.parse(message.data)).catch(reportError);
    const rested = document.hidden;
    if (rested) await aWhile();
    own.send(JSON.stringify({ type: "shown", rested }));
  };
  own.onclose = async () => {
    const refused = (await login(token()).catch(() => null))?.status === 401;
    setState(refused ? "locked" : "offline");
    if (!refused) setTimeout(connect, Math.min(2000, 50 * 2 ** failures++));
  };
}

/** A tab that nobody sees can do with a frame a second. */
function aWhile() {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(1000);
    signal.onabort = resolve;
    document.addEventListener("visibilitychange", resolve, { signal });
  });
}

/** @param {Frame} frame */
async function show(frame) {
  if (frame.assets) await loadAssets(frame.assets);
  if (frame.title) document.title = frame.title;
  if (frame.number === asked) document.body.classList.remove("loading");
  const focused = document.activeElement;
  keepingScroll(() => showParts(frame.parts));
  // A dialog or prompt that has gone took the focus with it.
  if (!focused?.isConnected) all("[data-autofocus]")[0]?.focus({ preventScroll: true });
  document.dispatchEvent(new Event("dsh:drawn"));
}

/** @param {"online" | "offline" | "locked"} state */
function setState(state) {
  document.body.dataset.state = state;
  byId("offline").hidden = state !== "offline";
  byId("locked").hidden = state !== "locked";
}

addEventListener("popstate", report);
addEventListener("storage", (event) => {
  // Another tab has signed in.
  if (event.key === "dsh.token" && document.body.dataset.state === "locked") connect();
});
