// Moves the conversation to its end, also from a window of earlier steps.

import { all, onDrawn } from "/static/_/dom.js";
import { setQuery } from "/static/_/socket.js";

let wanted = false;

function scroll() {
  for (const log of all(".log")) log.scrollTop = log.scrollHeight;
}

export function toEnd() {
  scroll();
  const query = new URLSearchParams(location.search);
  wanted = query.has("from") || query.has("at");
  if (wanted) setQuery({ from: "", at: "" });
}

onDrawn(() => {
  if (!wanted || document.body.classList.contains("loading")) return;
  wanted = false;
  scroll();
});
