// Keeps the live page current. The stylesheet marks it stale unless `answered` keeps holding that off.
"use strict";

const TIMEOUT_MS = 2000;
const HOLD_MS = 60000; // that a section waits for a person who has tabbed to one of its links
const shown = new Map(); // the HTML of each section whose pictures all loaded, by id
const loading = new Set();
let focusedAt = 0;

function answered() {
  for (const animation of document.getAnimations()) animation.currentTime = 0;
}

// Touches only what differs, which spares a small panel PC the repainting and keeps links clickable.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const children = [...fresh.childNodes];
  if (children.length && children.length === old.childNodes.length && old.cloneNode().isEqualNode(fresh.cloneNode())) {
    children.forEach((child, index) => patch(old.childNodes[index], child));
  } else {
    old.replaceWith(fresh);
  }
}

// A section waits for its pictures, so that no picture stands under another part's name.
async function replace(section) {
  const html = section.outerHTML;
  if (loading.has(section.id) || shown.get(section.id) === html) return;
  loading.add(section.id);
  const images = [...document.adoptNode(section).querySelectorAll("img")];
  const loads = await Promise.allSettled(images.map((image) => image.decode()));
  const old = document.getElementById(section.id);
  loading.delete(section.id);
  const focused = old.querySelector("a:focus");
  const twin = (within) => [...within.querySelectorAll("a")].find((link) => link.href === focused.href);
  if (focused?.matches(":focus-visible") && !twin(section) && performance.now() < focusedAt + HOLD_MS) return;
  if (shown.get(section.id)) patch(old, section);
  else old.replaceWith(section); // it may hold a picture that failed to load
  if (focused) twin(document.getElementById(section.id))?.focus({ preventScroll: true });
  shown.set(section.id, loads.every((load) => load.status === "fulfilled") ? html : null);
}

async function poll(address, everyMs, onAnswer) {
  try {
    if (document.hidden) return;
    const response = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) return;
    const answer = new DOMParser().parseFromString(await response.text(), "text/html");
    Promise.all([...answer.body.children].map(replace)).then(onAnswer);
  } catch {
    // The station is away; the stylesheet shows that.
  } finally {
    setTimeout(poll, everyMs, address, everyMs, onAnswer);
  }
}

addEventListener("keydown", () => (focusedAt = performance.now()));
const { now, recent } = document.querySelector("main").dataset;
poll(now, 500, answered);
poll(recent, 1000);
