// Playback: moves the chosen step on, one at a time, until the last.

import { byId, on } from "/static/_/dom.js";
import { setQuery } from "/static/_/socket.js";

const PACE = 800;
let timer = 0;

function stop() {
  clearInterval(timer);
  document.body.classList.remove("playing");
}

function advance(fromStart = false) {
  const position = /** @type {HTMLInputElement | null} */ (byId("position"));
  const [step, last] = [Number(position?.dataset.step), Number(position?.max)];
  if (step < last || fromStart)
    setQuery({ step: String(step < last ? step + 1 : 1), row: "", from: "" });
  else stop();
}

on("click", "#play", () => {
  if (document.body.classList.contains("playing")) return stop();
  document.body.classList.add("playing");
  advance(true);
  timer = setInterval(advance, PACE);
});
