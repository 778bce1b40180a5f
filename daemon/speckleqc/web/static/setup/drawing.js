// Drawing on the live picture, with a mouse, a pen or a finger.

import { change, changes, displacement } from "./draft.js";
import { act, find, page } from "./page.js";
import { KINDS, freeName, read, written } from "./shapes.js";

const FINGER_PX = 13; // on the screen: a handle's radius, and the least size of a new shape
const HINTS = {
  move: "Touch a shape to select it. Then drag it, or one of its handles.",
  box: "Drag from one corner to the opposite one.",
  circle: "Drag from the centre to the rim.",
  polygon: "Touch each corner in turn, and then the first one again.",
  at: "Touch the place of the point.",
  from: "Drag from one end to the other.",
};

const svg = find("#drawing");
let size = [1, 1], tool = "move", outline = [], onRegion;
let selected = null; // {kind, index}
let sketch = null; // the shape under the pointer, which the draft does not have yet
let drag = null; // {start, handles, handle}

const perScreenPx = () => size[0] / (svg.clientWidth || size[0]);
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) / perScreenPx();
const formOfTool = () => ({ move: "move", points: "at", extensometers: "from", region: "box" })[tool] ?? find("#shape").value;

export function setFrameSize(width, height) {
  if (width === size[0] && height === size[1]) return;
  size = [width, height];
  svg.setAttribute("viewBox", `-0.5 -0.5 ${width} ${height}`); // pixel centres are whole numbers
  render();
}

export function showOutline(polygons) {
  outline = polygons;
  render();
}

// `then` gets the box as [left, top, width, height].
export function drawRegion(then) {
  onRegion = then;
  choose("region");
}

function choose(name) {
  [tool, sketch, drag] = [name, null, null];
  for (const button of page.querySelectorAll("[data-tool]")) button.setAttribute("aria-pressed", button.dataset.tool === name);
  find("#hint").textContent = HINTS[formOfTool()];
  render();
}

function add(parent, tag, attributes) {
  const made = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function render() {
  const section = displacement();
  svg.replaceChildren();
  for (const polygon of outline) add(add(svg, "g", { class: "part" }), "polygon", { points: polygon.join(" ") });
  for (const kind of Object.keys(KINDS)) {
    (section[kind] ?? []).forEach((item, index) => {
      const chosen = selected?.kind === kind && selected.index === index;
      const shape = chosen && sketch?.index === index ? sketch : read(item, section.mm_per_px);
      if (!shape) return;
      const group = paint(kind, shape, item.name ?? `mask ${index + 1}`, chosen);
      Object.assign(group.dataset, { kind, index });
    });
  }
  const front = svg.querySelector("g:has([data-handle])");
  if (front) svg.append(front);
  if (sketch && sketch.index === undefined) paint(sketch.kind, sketch, "", true);
}

function paint(kind, { form, handles }, name, withHandles) {
  const group = add(svg, "g", { class: kind }), unit = perScreenPx();
  const [[x0, y0], [x1, y1] = handles[0]] = handles;
  if (form === "box") add(group, "polygon", { points: [x0, y0, x1, y0, x1, y1, x0, y1].join(" ") });
  if (form === "circle") add(group, "circle", { cx: x0, cy: y0, r: Math.hypot(x1 - x0, y1 - y0) });
  if (form === "polygon") add(group, "polygon", { points: handles.join(" ") });
  if (form === "at") add(group, "circle", { cx: x0, cy: y0, r: FINGER_PX * unit });
  if (form === "from") for (const style of ["reach", ""]) add(group, "line", { x1: x0, y1: y0, x2: x1, y2: y1, class: style });
  const side = x0 > 0.7 * size[0] ? -1 : 1; // so that the name stays in the picture
  const label = { x: x0 + side * 16 * unit, y: Math.max(y0 - 8 * unit, 16 * unit), "font-size": 14 * unit };
  add(group, "text", { ...label, "text-anchor": side > 0 ? "start" : "end" }).textContent = name;
  if (!withHandles) return group;
  handles.forEach(([cx, cy], handle) => add(group, "circle", { cx, cy, r: FINGER_PX * unit, class: "handle", "data-handle": handle }));
  return group;
}

function placeOf(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  return [x, y].map((each, axis) => Math.min(Math.max(each, 0), size[axis]));
}

function press(event) {
  if (!event.isPrimary || event.button) return;
  const place = placeOf(event), form = formOfTool();
  svg.setPointerCapture(event.pointerId);
  if (form === "move") {
    const { kind, index } = event.target.closest("[data-kind]")?.dataset ?? {};
    selected = kind ? { kind, index: Number(index) } : null;
    sketch = selected && { ...selected, ...read(displacement()[kind][index], displacement().mm_per_px) };
    drag = sketch && { start: place, handles: sketch.handles, handle: event.target.dataset.handle };
  } else if (form === "polygon") {
    sketch ??= { kind: tool, form, unit: "px", handles: [] };
    const closes = sketch.handles.length > 0 && distance(place, sketch.handles[0]) < 1.5 * FINGER_PX;
    if (!closes) sketch.handles.push(place);
    else if (sketch.handles.length > 2) commit();
  } else {
    sketch = { kind: tool, form, unit: "px", handles: form === "at" ? [place] : [place, place] };
    drag = { start: place, handles: sketch.handles, handle: sketch.handles.length - 1 };
  }
  render();
}

function move(event) {
  if (!drag || !event.isPrimary) return;
  const place = placeOf(event), centre = sketch.form === "circle" && drag.handle === "0";
  const whole = drag.handle === undefined || centre;
  const moving = whole ? drag.handles : [drag.handles[drag.handle]];
  const shift = place.map((each, axis) => {
    const at = moving.map((handle) => handle[axis]); // no handle may leave the picture
    return Math.min(Math.max(each - drag.start[axis], Math.min(-Math.min(...at), 0)), Math.max(size[axis] - Math.max(...at), 0));
  });
  sketch.handles = drag.handles.map((handle, n) => (whole || n === Number(drag.handle) ? handle.map((each, axis) => each + shift[axis]) : handle));
  render();
}

function release(event) {
  if (!drag || !event.isPrimary) return;
  const isNew = sketch.index === undefined, [first, last] = [sketch.handles[0], sketch.handles.at(-1)];
  const sides = [0, 1].map((axis) => Math.abs(last[axis] - first[axis]));
  const collapsed = sketch.form === "box" && Math.min(...sides) < 1;
  const moved = distance(placeOf(event), drag.start) > (isNew ? FINGER_PX : 3) || (isNew && sketch.form === "at");
  drag = null;
  if (event.type === "pointerup" && moved && !collapsed) return commit();
  sketch = null;
  render();
}

function commit() {
  const shape = sketch, { kind, index } = shape;
  if (index === undefined) choose("move");
  if (kind === "region") return onRegion(written(shape).box_px);
  act(async () => {
    try {
      await change((section) => {
        const items = (section[kind] ??= []), keys = written(shape, section.mm_per_px);
        if (index === undefined) items.push(kind === "ignore" ? keys : { name: freeName(section, kind), ...keys });
        else Object.assign(items[index], keys);
        selected = { kind, index: index ?? items.length - 1 };
      });
    } finally {
      if (sketch === shape && !drag) sketch = null;
      render();
    }
  });
}

if (svg) {
  const listeners = { pointerdown: press, pointermove: move, pointerup: release, pointercancel: release };
  for (const [type, listener] of Object.entries(listeners)) svg.addEventListener(type, listener);
  for (const button of page.querySelectorAll("[data-tool]")) {
    // A browser gives no click for a tap that closely follows a quick stroke.
    for (const type of ["pointerup", "click"]) button.addEventListener(type, () => choose(button.dataset.tool));
  }
  find("#shape").addEventListener("change", () => choose(tool));
  document.addEventListener("keydown", (event) => event.key === "Escape" && choose("move"));
  changes.addEventListener("change", render);
  new ResizeObserver(render).observe(svg);
  choose("move");
}
