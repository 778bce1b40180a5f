// The boxes for the draft's common settings. Every other key is edited in its YAML.

import { changeSoon, changes, displacement, draft } from "./draft.js";
import { element, find } from "./page.js";
import { KINDS } from "./shapes.js";

const LIMITS = { max_px: "Max, px", max_mm: "Max, mm", max_strain: "Max strain", max_ra_um: "Max Ra, µm", min_ra_um: "Min Ra, µm" };
const REFERENCES = { standing: "One for all parts", per_part: "One for each part", incremental: "Carried forward" };
const holder = find("#fields");
let layout = "";
let refreshers = [];

// `owner` finds the object that has the key, in a section of the draft.
function field(label, input, key, owner = (section) => section, sectionName = "displacement") {
  const ticked = input.type === "checkbox";
  refreshers.push(() => {
    const value = owner(structuredClone(draft.settings[sectionName] ?? {}))[key];
    if (ticked) input.checked = /^(true|t|yes|y|on|1)$/i.test(value);
    else if (input.tagName === "SELECT") input.value = value?.toLowerCase() ?? input.options[0].value;
    else if (!input.dataset.typing) input.value = value ?? "";
  });
  input.addEventListener("input", () => (input.dataset.typing = "yes"));
  input.addEventListener("change", () => {
    const value = ticked ? input.checked || "" : input.value.trim();
    delete input.dataset.typing;
    changeSoon((section) => (owner(section)[key] = value), sectionName);
  });
  return element("label", {}, ...(ticked ? [input, label] : [label, input]));
}

const number = (placeholder = "") => element("input", { inputMode: "decimal", size: 6, placeholder });
const row = (title, ...children) => element("div", { className: "row item" }, element("b", {}, title), ...children);

// The usual limits for this scale, and any other that the draft already has.
function limitKeys(limits, withStrain) {
  const usual = [displacement().mm_per_px ? "max_mm" : "max_px", ...(withStrain ? ["max_strain"] : [])];
  return [...new Set([...usual, ...Object.keys(limits ?? {})])];
}

const limitFields = (keys, owner, sectionName) =>
  keys.map((key) => field(LIMITS[key] ?? key, number(), key, (section) => (owner(section).limits ??= {}), sectionName));

function speckleRows() {
  const section = displacement();
  const choices = Object.entries(REFERENCES).map(([value, words]) => element("option", { value }, words));
  const items = Object.entries(KINDS).flatMap(([kind, word]) => (section[kind] ?? []).map((item, index) => {
    const owner = (each) => each[kind][index], title = `${word} ${index + 1}`;
    const remove = element("button", { ariaLabel: `Delete ${title.toLowerCase()}` }, "Delete");
    remove.addEventListener("click", () => changeSoon((each) => each[kind].splice(index, 1)));
    if (kind === "ignore") return row(item.image ? `${title}, from ${item.image}` : title, remove);
    const name = field("Name", element("input", { size: 12, maxLength: 200, autocapitalize: "none" }), "name", owner);
    return row(title, name, ...limitFields(limitKeys(item.limits, kind !== "points"), owner), remove);
  }));
  return [
    element("div", { className: "row" },
      field("Reference", element("select", {}, ...choices), "reference"),
      field("Cell, px", number("50"), "cell_px"),
      field("Ignore how the part is seated", element("input", { type: "checkbox" }), "remove_rigid_motion")),
    row("Whole part", ...limitFields(limitKeys(section.limits, true), (each) => each)),
    ...items,
  ];
}

// Built anew only if its rows change, so that a box keeps the focus.
changes.addEventListener("change", () => {
  const section = displacement(), kinds = Object.keys(KINDS);
  const roughnessKeys = [...new Set(["max_ra_um", ...Object.keys(draft.settings.roughness?.limits ?? {})])];
  const rows = kinds.map((kind) => (section[kind] ?? []).map((item) => item.image ?? limitKeys(item.limits, kind !== "points")));
  const wanted = JSON.stringify([rows, limitKeys(section.limits, true), roughnessKeys]);
  if (wanted !== layout) {
    [layout, refreshers] = [wanted, []];
    const surface = find("[data-role=microscope]") ? [row("Surface", ...limitFields(roughnessKeys, (each) => each, "roughness"))] : [];
    holder.replaceChildren(...(find("#stage") ? speckleRows() : []), ...surface);
  }
  for (const refresh of refreshers) refresh();
});
