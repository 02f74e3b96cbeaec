// Long lists. A `data-scroll` element holds a window of its items, and keeps its place as that
// window moves; with `data-follow`, it stays at the end unless the person has scrolled away.

import { all } from "./dom.js";

const NEAR = 40;

/** @param {Element} list */
export const atEnd = (list) => list.scrollHeight - list.scrollTop - list.clientHeight < NEAR;

/** @param {HTMLElement} list */
function placeIn(list) {
  if (list.hasAttribute("data-follow") && atEnd(list)) return null;
  const top = list.getBoundingClientRect().top;
  const item = all("[data-item]", list).find((it) => it.getBoundingClientRect().bottom > top);
  return { item, top: item?.getBoundingClientRect().top ?? 0 };
}

/** @param {() => void} change */
export function keepingScroll(change) {
  const places = new Map(all("[data-scroll]").map((list) => [list, placeIn(list)]));
  change();
  for (const list of all("[data-scroll]")) {
    const place = places.get(list);
    if (place?.item?.isConnected) {
      const moved = place.item.getBoundingClientRect().top - place.top;
      if (Math.abs(moved) >= 1) list.scrollTop += moved;
    } else if (list.hasAttribute("data-follow") && (!place || place.item)) {
      list.scrollTop = list.scrollHeight;
    }
  }
}
