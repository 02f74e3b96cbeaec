// Language and theme. Both follow the system until the person chooses.

const root = document.documentElement;

export const language = () =>
  localStorage.getItem("dsh.language") ?? (navigator.language.startsWith("zh") ? "zh" : "en");

/** @param {string} chosen */
export const setLanguage = (chosen) => localStorage.setItem("dsh.language", chosen);

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.dataset.scheme || system) === "dark" ? "light" : "dark";
  root.dataset.scheme = other === system ? "" : other;
  localStorage.setItem("dsh.theme", root.dataset.scheme);
}

root.dataset.scheme = localStorage.getItem("dsh.theme") ?? "";
