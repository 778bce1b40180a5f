// What the parts of the set-up page share: the station's addresses, messages, and making elements.

export const page = document.getElementById("setup");
export const find = (selector, within = page) => within.querySelector(selector);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const GOOD_NEWS_MS = 8000;
let fading, queue = Promise.resolve();

// Throws an Error whose message is for the user. With a body it is a POST.
export async function request(address, body, options = {}) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": page.dataset.token };
  const post = body === undefined ? {} : { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(`/setup/${address}`, { ...post, ...options }).catch(() => {
    throw new Error("The station does not answer. Your draft is kept in this browser tab.");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Error("You are logged out. Load this page again; your draft is kept.");
  const answer = await response.json().catch(() => ({}));
  throw new Error(answer.error ?? `The station refused this (${response.status} ${response.statusText}).`);
}

export const ask = async (...parts) => (await request(...parts)).json();

export function say(text, kind = "PASS") {
  const message = find("#message");
  Object.assign(message, { textContent: text, className: `notice ${kind}`, hidden: !text });
  clearTimeout(fading);
  if (kind === "PASS") fading = setTimeout(say, GOOD_NEWS_MS, "");
}

// Runs the user's actions one after the other, so that each sees the draft that the last one left.
export function act(work) {
  const mine = (queue = queue
    .then(() => page.setAttribute("aria-busy", true))
    .then(work)
    .catch((error) => say(error.message, "FAIL"))
    .then(() => mine === queue && page.setAttribute("aria-busy", false)));
  return mine;
}

export function on(target, type, work) {
  (typeof target === "string" ? find(target) : target)?.addEventListener(type, (event) => {
    if (type === "submit") event.preventDefault();
    act(() => {
      if (type !== "change") say("");
      return work(event);
    });
  });
}

// Children that are text stay text.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function fillTable(table, headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell ?? "")));
  table.replaceChildren(...(rows.length ? [row("th", headings), ...rows.map((cells) => row("td", cells))] : []));
}
