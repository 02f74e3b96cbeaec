// The chat's own behaviour: the message box, images, and the way back to the end.

import "./composer.js";
import { request } from "/static/_/api.js";
import { all, on, onAppear, onDrawn } from "/static/_/dom.js";
import { atEnd } from "/static/_/scroll.js";
import { toEnd } from "./log.js";

// An image needs the token, which an `<img>` cannot send.
onAppear("img[data-image]", async (image) => {
  const response = await request("chat.image", { digest: image.dataset.image }).catch(() => null);
  if (!response) return;
  image.onload = () => URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(await response.blob());
});

function markDistance() {
  const [log] = all(".log");
  const away = log !== undefined && !(log.hasAttribute("data-follow") && atEnd(log));
  document.body.classList.toggle("away", away);
}
document.addEventListener("scroll", markDistance, { capture: true, passive: true });
onDrawn(markDistance);
on("click", "[data-latest]", toEnd);
