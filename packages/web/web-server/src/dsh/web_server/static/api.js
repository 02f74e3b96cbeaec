// The token, and requests that carry it. Storage is per origin, unlike a cookie.

import { language } from "./preferences.js";

const TOKEN = "dsh.token";
const RETRIES = 40;

/** @typedef {{go?: string, toast?: string, draft?: string, data?: any}} Reply */

export const token = () => localStorage.getItem(TOKEN) ?? "";

/** @param {string} secret a token, or a ticket for one */
export const login = (secret) =>
  fetch("/api/login", { method: "POST", headers: { Authorization: `Bearer ${secret}` } });

/** Takes the token out of the address, so that it stays out of history and bookmarks. */
export async function signIn() {
  const url = new URL(location.href);
  const offered = url.searchParams.get("token");
  if (offered === null) return;
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
  const response = await login(encodeURIComponent(offered));
  if (response.ok) localStorage.setItem(TOKEN, (await response.json()).token);
}

export const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * Runs an action. While the server is out of reach it tries again, under the same key.
 * @param {string} action
 * @param {object} fields
 */
export async function request(action, fields, key = randomKey()) {
  const headers = {
    Authorization: `Bearer ${token()}`,
    "Accept-Language": language(),
    "Idempotency-Key": key,
  };
  const options = { method: "POST", headers, body: JSON.stringify(fields) };
  for (let attempt = 1; ; attempt++) {
    const response = await fetch(`/api/${action}`, options).catch((error) => {
      if (attempt === RETRIES) throw error;
    });
    if (response?.ok) return response;
    if (response) throw new Error(await response.text());
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
}

/**
 * @param {string} action
 * @param {object} fields
 * @param {string} [key]
 * @returns {Promise<Reply>}
 */
export async function act(action, fields, key) {
  const response = await request(action, fields, key);
  const name = response.headers.get("Content-Disposition")?.split("''")[1];
  if (name === undefined) return response.json();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = decodeURIComponent(name);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  return {};
}
