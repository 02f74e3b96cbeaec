// Files that wait in the message box: chosen, pasted or dropped.

import { byId, on, onAppear, toast } from "/static/_/dom.js";

/** @typedef {{name: string, type: string, data: string}} Attached */

const LIMIT = 20 * 1024 ** 2;
/** @type {Attached[]} */
let files = [];

function draw() {
  const chips = files.map((file) => {
    const chip = Object.assign(document.createElement("button"), { textContent: file.name });
    chip.className = "chip";
    chip.onclick = () => show(files.filter((it) => it !== file));
    const item = document.createElement("li");
    item.append(chip);
    return item;
  });
  byId("files")?.replaceChildren(...chips);
}

/** @param {Attached[]} all */
function show(all) {
  files = all;
  draw();
}

export function takeFiles() {
  const taken = files;
  show([]);
  return taken;
}

/** @param {Attached[]} taken */
export const restoreFiles = (taken) => show([...taken, ...files]);

/** @param {Iterable<File>} chosen */
function attach(chosen) {
  for (const file of chosen) {
    if (file.size > LIMIT) {
      toast(`${file.name} is over 20 MiB. Put it in the workspace, and name it instead.`, "error");
      continue;
    }
    const reader = new FileReader();
    reader.onload = () => {
      const data = String(reader.result).split(",")[1] ?? "";
      show([...files, { name: file.name, type: file.type, data }]);
    };
    reader.onerror = () => toast(`${file.name} cannot be read.`, "error");
    reader.readAsDataURL(file);
  }
}

on("change", "#attach", (input) => {
  attach(input.files);
  input.value = "";
});

on("paste", "#text", (_, event) => {
  const pasted = event.clipboardData;
  if (pasted?.files.length && !pasted.types.includes("text/plain")) attach(pasted.files);
});

on("dragover", ".chat", (_, event) => {
  if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
});

on("drop", ".chat", (_, event) => {
  if (!event.dataTransfer?.files.length) return;
  event.preventDefault();
  attach(event.dataTransfer.files);
});

onAppear("#files", draw);
