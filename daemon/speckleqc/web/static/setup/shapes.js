// A recipe's masks, zones, points and extensometers, as the points by which they are drawn and dragged.

export const KINDS = { ignore: "Mask", zones: "Zone", points: "Point", extensometers: "Extensometer" };
const FORMS = ["box", "circle", "polygon", "at", "from"];

// Gives {form, unit, handles}, with the handles in pixels; null for a mask that is an image file.
export function read(item, mmPerPx) {
  for (const form of FORMS) {
    for (const unit of ["px", "mm"]) {
      const value = item[`${form}_${unit}`];
      if (!value) continue;
      const [x, y, a, b] = value;
      const corners = {
        box: [[x, y], [x + a, y + b]],
        circle: [[x, y], [x + a, y]],
        polygon: value,
        at: [value],
        from: [value, item[`to_${unit}`]],
      }[form];
      const scale = unit === "mm" ? mmPerPx || 1 : 1;
      return { form, unit, handles: corners.map((corner) => corner.map((each) => each / scale)) };
    }
  }
  return null;
}

// The keys that put the shape into a recipe, in the unit that it had.
export function written({ form, unit, handles }, mmPerPx) {
  const round = (px) => (unit === "mm" ? Number((px * (mmPerPx || 1)).toFixed(3)) : Math.round(px));
  const [[x0, y0], [x1, y1] = []] = handles;
  const corners = handles.map((handle) => handle.map(round));
  if (form === "from") return { [`from_${unit}`]: corners[0], [`to_${unit}`]: corners[1] };
  const value = {
    box: [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)].map(round),
    circle: [x0, y0, Math.hypot(x1 - x0, y1 - y0)].map(round),
    polygon: corners,
    at: corners[0],
  }[form];
  return { [`${form}_${unit}`]: value };
}

export function freeName(section, kind) {
  const taken = Object.keys(KINDS).flatMap((each) => (section[each] ?? []).map((item) => item.name));
  for (let number = 1; ; number++) {
    const name = `${KINDS[kind].toLowerCase()}${number}`;
    if (!taken.includes(name)) return name;
  }
}
