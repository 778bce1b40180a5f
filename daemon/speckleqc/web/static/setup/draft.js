// The recipe that is being edited. The station keeps its text and its settings in step, and checks them.

import { act, ask, page } from "./page.js";

export const address = `recipes/${page.dataset.recipe}`;
const STORED = `draft ${page.dataset.recipe}`;

export const draft = { text: "", stamp: "", savedText: "", settings: {}, problem: null, earlier: [] };
export const changes = new EventTarget();
export const displacement = () => draft.settings.displacement ?? {};

function adopt({ text, settings, problem }) {
  if (draft.text && text !== draft.text) draft.earlier.push({ ...draft, earlier: undefined });
  Object.assign(draft, { text, settings, problem });
  if (text === draft.savedText) sessionStorage.removeItem(STORED);
  else sessionStorage.setItem(STORED, JSON.stringify({ text, settings, problem, stamp: draft.stamp }));
  changes.dispatchEvent(new Event("change"));
}

// Fetches the saved recipe. A draft that this tab still holds wins, unless `afresh`.
export async function load(afresh) {
  const saved = await ask(address);
  const held = afresh ? null : JSON.parse(sessionStorage.getItem(STORED));
  const opened = held ?? (await ask(`${address}/edit`, { text: saved.text }));
  Object.assign(draft, { text: "", savedText: saved.text, stamp: (held ?? saved).stamp, earlier: [] });
  adopt(opened);
  return saved;
}

export const setText = async (text) => adopt(await ask(`${address}/edit`, { text }));

// `edit` gets a copy of one section, which it changes. Empty values are then left out.
export async function change(edit, section = "displacement") {
  const settings = structuredClone(draft.settings);
  edit((settings[section] ??= {}));
  adopt(await ask(`${address}/edit`, { text: draft.text, settings: tidied(settings) }));
}

export const changeSoon = (...parts) => act(() => change(...parts));

export function undo() {
  const last = draft.earlier.pop();
  draft.text = last ? "" : draft.text;
  if (last) adopt(last);
}

function tidied(value) {
  if (Array.isArray(value)) return value.map(tidied);
  if (value === null || typeof value !== "object") return value;
  const isEmpty = (each) => each === "" || each == null || (typeof each === "object" && !Object.keys(each).length);
  const entries = Object.entries(value).map(([key, each]) => [key, tidied(each)]);
  return Object.fromEntries(entries.filter(([, each]) => !isEmpty(each)));
}
