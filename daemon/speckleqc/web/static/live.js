// Keeps the live page current. The stylesheet marks it stale unless `answered` keeps holding that off.
"use strict";

const TIMEOUT_MS = 2000;
const shown = new Map(); // each section's HTML, by id
const loading = new Set();

function answered() {
  for (const animation of document.getAnimations()) animation.currentTime = 0;
}

// A section waits for its pictures, so that no picture stands under another part's name.
async function replace(section) {
  const html = section.outerHTML;
  if (loading.has(section.id) || shown.get(section.id) === html) return;
  loading.add(section.id);
  const images = [...document.adoptNode(section).querySelectorAll("img")];
  const loads = await Promise.allSettled(images.map((image) => image.decode()));
  document.getElementById(section.id).replaceWith(section);
  shown.set(section.id, loads.every((load) => load.status === "fulfilled") ? html : null);
  loading.delete(section.id);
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

const { now, recent } = document.querySelector("main").dataset;
poll(now, 400, answered);
poll(recent, 700);
