// The set-up page: its mode, and the steps from a first picture to a saved recipe.

import { Camera } from "./camera.js";
import { address, change, changes, displacement, draft, load, setText, undo } from "./draft.js";
import { showOutline } from "./drawing.js";
import "./fields.js";
import { act, ask, element, fillTable, find, on, page, say, sleep } from "./page.js";

const STATE_EVERY_MS = 2000;
const WARN_S = 120;
const cameras = [...page.querySelectorAll(".camera")].map((card) => new Camera(card, refresh));
const withDraft = (step) => ask(`${address}/${step}`, { text: draft.text, stamp: draft.stamp });
let active = false, touched = false, outlining = false, outlinedFor, proposedText;

// Set-up mode

async function refresh(step) {
  const state = await (step ? ask(step, {}) : ask("state"));
  const mode = find("#mode");
  active = state.active;
  const ending = state.left_s < WARN_S ? ` It ends in ${Math.ceil(state.left_s)} s, unless you touch the page.` : "";
  mode.textContent = active ? `In set-up: the station is not ready, and no part can pass.${ending}` : "Set-up stops inspection while it lasts.";
  mode.className = active ? "active" : "";
  [find("#begin").hidden, find("#end").hidden] = [active, !active];
  for (const camera of cameras) camera.show(active, state.cameras[camera.role]);
  if (find("#chessboard")) find("#chessboard").checked = state.cameras.speckle.chessboard;
  keepOutline();
}

on("#begin", "click", () => refresh("begin"));
on("#end", "click", async () => {
  const lost = page.querySelector(".keep:enabled") ? " The camera settings that you did not save are undone." : "";
  await refresh("end");
  const unsaved = draft.text === draft.savedText ? "" : " Your draft is not saved, so the old recipe runs.";
  say(`Set-up has ended.${lost}${unsaved}`, lost || unsaved ? "INVALID" : "PASS");
});
for (const type of ["pointerdown", "keydown"]) document.addEventListener(type, () => (touched = true));

// The draft

const partSettings = () => JSON.stringify([active, cameras[0].settings, displacement().ignore, displacement().cell_px]);

async function findPart() {
  outlinedFor = partSettings();
  showOutline([]);
  const { outline, cells } = await withDraft("outline");
  showOutline(outline);
  return cells;
}

// In the background, as a large frame takes seconds. 'Find the part' tells of any error.
function keepOutline() {
  if (!find("#stage") || outlining || !draft.text || outlinedFor === partSettings()) return;
  outlining = true;
  findPart().catch(() => {}).finally(() => (outlining = false));
}

changes.addEventListener("change", () => {
  Object.assign(find("#problem"), { textContent: draft.problem, hidden: !draft.problem });
  find("#yaml textarea").value = draft.text;
  find("#changed").textContent = draft.text === draft.savedText ? "Nothing is changed" : "The draft is not saved";
  find("#proposal").hidden = true;
  if (!find("#stage")) return;
  find("#undo").disabled = !draft.earlier.length;
  find("#scale").textContent = displacement().mm_per_px ? `${displacement().mm_per_px} mm per pixel` : "None yet";
  keepOutline();
});

on("#undo", "click", undo);
find("#yaml textarea").addEventListener("change", ({ target: { value } }) => act(() => setText(value).then(() => say(""))));
on("#find-part", "click", async () => {
  const cells = await findPart();
  say(cells ? `The part, inside the blue line, has ${cells} cells.` : "No part is found. Check the light.", cells ? "PASS" : "FAIL");
});

// The scale

find("#chessboard")?.addEventListener("change", ({ target: { checked } }) => act(() => ask("chessboard", checked).then(() => refresh())));
on("#calibrate", "submit", async () => {
  if (displacement().lens) throw new Error("This recipe has a lens file, so take its scale from 'speckleqc calibrate --lens'.");
  const found = await ask("calibrate", Object.fromEntries(new FormData(find("#calibrate"))));
  await change((section) => (section.mm_per_px = found.mm_per_px));
  say(found.message);
});

// Limits from good parts

function showCaptured({ references, good_parts: parts }) {
  find("#captured").textContent = `${find("#stage") ? `References: ${references}. ` : ""}Good parts: ${parts}.`;
}

for (const step of ["reference", "good", "discard"]) on(`#${step}`, "click", async () => showCaptured(await withDraft(step)));
on("#propose", "click", async () => {
  say("Measuring the good parts.", "WAITING");
  const { limits, report, text } = await withDraft("propose");
  const rows = limits.map(({ place, key, now, proposed }) => [place, key, now ?? "none", proposed]);
  fillTable(find("#proposal table"), ["Where", "Limit", "Now", "Proposed"], rows);
  [find("#proposal pre").textContent, find("#proposal").hidden, proposedText] = [report, false, text];
  find("#proposal").scrollIntoView({ block: "nearest" });
  const cautions = report.split("\n").filter((line) => /^(Only|Left out) /.test(line)).slice(0, 2);
  say(cautions.join(" "), "INVALID");
});
on("#accept", "click", () => setText(proposedText));

// Saving

async function open(afresh) {
  const saved = await load(afresh);
  showCaptured(saved);
  const inUse = saved.versions.find(({ text }) => text === saved.text)?.number;
  find("#versions ul").replaceChildren(...saved.versions.map(({ number, heading, text }) => {
    if (number === inUse) return element("li", {}, heading, element("b", {}, "In use"));
    const button = element("button", { ariaLabel: `Go back to version ${number}` }, "Go back");
    on(button, "click", () => setText(text).then(review));
    return element("li", {}, heading, button);
  }));
  find("#versions").hidden = !saved.versions.length;
}

async function review() {
  if (find("#yaml textarea").value !== draft.text) await setText(find("#yaml textarea").value);
  if (draft.text === draft.savedText) return say("Nothing is changed, so there is nothing to save.");
  say("Judging recent parts by the draft.", "WAITING");
  const { changes: lines, tally, parts, unjudged } = await withDraft("review");
  const counts = Object.entries(tally).map(([words, count]) => `${count} ${words}`);
  const judged = counts.length ? `Recent parts: ${counts.join(", ")}.` : "No recent part of this recipe could be judged again.";
  const others = Object.entries(unjudged).map(([why, count]) => `${count} not judged again: ${why}`);
  find("#tally").replaceChildren(...[judged, ...others].map((text) => element("p", {}, text)));
  fillTable(find("#confirm table"), ["Result", "Part", "Verdict", "Why"], parts.map((part) => [part.id, part.part_id, part.change, part.why]));
  find("#confirm pre").textContent = lines.join("\n");
  say("");
  find("#confirm").showModal();
}

on("#review", "click", review);
on("#revert", "click", () => open(true));
on("#cancel", "click", () => find("#confirm").close());
on("#save", "click", async () => {
  if (!find("#confirm").open) return; // a second tap
  find("#confirm").close();
  const { version } = await withDraft("save");
  await open(true);
  say(`Saved as version ${version}. End set-up to inspect with it.`);
});

await act(() => open(false));
for (;;) {
  const step = touched && active ? "touch" : undefined;
  touched = false;
  await refresh(step).catch((error) => (find("#mode").textContent = error.message));
  await sleep(STATE_EVERY_MS);
}
