// Keeps the page's style sheets and modules the same as the running plugins'.

import { all } from "./dom.js";

const imported = new Set();

/** @param {string[]} urls */
export async function loadAssets(urls) {
  const present = new Set();
  for (const link of all("link[rel=stylesheet]")) {
    const url = link.getAttribute("href") ?? "";
    if (urls.includes(url)) present.add(url);
    else link.remove();
  }
  const modules = [];
  for (const url of urls) {
    const path = url.split("?")[0];
    if (path.endsWith(".css") && !present.has(url)) {
      const link = document.createElement("link");
      document.head.append(Object.assign(link, { rel: "stylesheet", href: url }));
    } else if (path.endsWith(".js") && !imported.has(path)) {
      // Once only: a second version would add its listeners beside the first one's.
      imported.add(path);
      modules.push(import(url).catch(reportError));
    }
  }
  await Promise.all(modules);
}
