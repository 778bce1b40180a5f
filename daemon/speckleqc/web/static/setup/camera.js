// One camera: its live picture, the figures beside it, and its settings.

import { displacement } from "./draft.js";
import { drawRegion, setFrameSize } from "./drawing.js";
import { act, ask, element, find, on, page, request, say, sleep } from "./page.js";

const QUALITY_EVERY_MS = 1000;
const MICROSCOPE_PAUSE_MS = 40; // leaves a slow tablet's time to the speckle picture
const RETRY_MS = 400;
const FROZEN_MS = 3000;
const REGION_KEYS = ["x_px", "y_px", "width_px", "height_px"];
const REGION_STEP_PX = 16; // every camera's steps divide this
const PRECISION = [[0.005, "#fde725"], [0.02, "#35b779"], [0.1, "#31688e"], [Infinity, "#440154"]];
const STATES = { ok: "PASS", WARN: "INVALID", FAIL: "FAIL" };

export class Camera {
  constructor(card, refresh) {
    this.role = card.dataset.role;
    this.card = card;
    this.stage = this.role === "speckle" ? find("#stage") : card;
    this.form = find("form", card);
    this.refresh = refresh;
    this.active = false;
    this.bestFocus = 0;
    if (this.form) this.listen();
    new IntersectionObserver((entries) => (this.inView = entries.at(-1).isIntersecting)).observe(this.stage);
    this.repeat(() => (this.inView || !this.size ? this.nextFrame() : sleep(RETRY_MS)), this.role === "speckle" ? 0 : MICROSCOPE_PAUSE_MS, (text) => (find(".covered", this.stage).textContent = text));
    this.repeat(() => this.nextQuality(), QUALITY_EVERY_MS, (text) => text && this.clearQuality());
  }

  async repeat(step, pauseMs, showTrouble) {
    for (;;) {
      try {
        if (!this.active || document.hidden) throw new Error("The live picture shows during set-up.");
        await step();
        showTrouble("");
        if (pauseMs) await sleep(pauseMs);
      } catch (error) {
        showTrouble(error.message);
        await sleep(RETRY_MS);
      }
    }
  }

  // One frame is asked for at a time, so a slow network drops frames and never queues them.
  async nextFrame() {
    const closeUp = find("[name=close_up]", this.stage).checked, askedMs = performance.now();
    const frozen = setTimeout(() => (find(".covered", this.stage).textContent = "Waiting for the camera."), FROZEN_MS);
    try {
      const response = await request(`cameras/${this.role}/frame.jpg?after=${this.number ?? -1}${closeUp ? "&close_up" : ""}`);
      const [number, width, height, ageMs, waitedMs] = response.headers.get("X-Frame").split(" ").map(Number);
      const bitmap = await createImageBitmap(await response.blob());
      const canvas = find(".frame", this.stage);
      if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
      bitmap.close();
      canvas.parentNode.style.setProperty("--ratio", width / height);
      canvas.parentNode.classList.toggle("close-up", closeUp);
      if (this.role === "speckle") setFrameSize(width, height);
      [this.number, this.size] = [number, [width, height]];
      this.showRate(ageMs + performance.now() - askedMs - waitedMs);
    } finally {
      clearTimeout(frozen);
    }
  }

  showRate(lateMs) {
    const nowMs = performance.now(), count = (this.count ??= { sinceMs: nowMs - lateMs, frames: 0, lateMs: 0 });
    count.frames += 1;
    count.lateMs = Math.max(count.lateMs, lateMs);
    if (nowMs - count.sinceMs < 1000) return;
    const rate = (1000 * count.frames) / (nowMs - count.sinceMs);
    find(".rate", this.stage).textContent = `${this.size.join(" × ")} px, ${rate.toFixed(0)} frames/s, ${count.lateMs.toFixed(0)} ms late`;
    this.count = { sinceMs: nowMs, frames: 0, lateMs: 0 };
  }

  async nextQuality() {
    const query = new URLSearchParams({ recipe: page.dataset.recipe, cell_px: displacement().cell_px ?? "" });
    const seen = await ask(`cameras/${this.role}/quality?${query}`);
    this.bestFocus = Math.max(this.bestFocus, seen.focus);
    const gauges = {
      Brightness: `${(100 * seen.level).toFixed(0)}%`,
      Clipped: `${(100 * seen.clipped).toFixed(1)}%`,
      Focus: `${seen.focus.toFixed(1)} (best ${this.bestFocus.toFixed(1)})`,
      [this.role === "speckle" ? "Speckle" : "Detail"]: `${seen.size_px.toFixed(1)} px`,
    };
    if (this.role === "speckle") gauges.Precision = this.showPrecision(seen.precision);
    const gauge = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
    find(".gauges", this.card).replaceChildren(...Object.entries(gauges).map(gauge));
    const faults = seen.findings.filter(({ level }) => level !== "ok");
    const finding = ({ level, subject, text }) => element("li", { className: STATES[level] }, element("b", {}, `${subject}: `), text);
    const allWell = { level: "ok", subject: "ok", text: "The picture is fit to be measured." };
    find(".findings", this.card).replaceChildren(...(faults.length ? faults : [allWell]).map(finding));
    const canvas = find(".histogram", this.card), pen = canvas.getContext("2d"), bar = canvas.width / seen.histogram.length;
    pen.clearRect(0, 0, canvas.width, canvas.height);
    seen.histogram.forEach((share, n, all) => {
      pen.fillStyle = n === all.length - 1 ? "#c4320a" : "#55616e";
      pen.fillRect(n * bar, canvas.height, bar, -Math.ceil(share * canvas.height));
    });
  }

  clearQuality() {
    for (const name of [".gauges", ".findings"]) find(name, this.card).replaceChildren();
    find(".histogram", this.card).width += 0;
  }

  showPrecision(map) {
    const canvas = find("#precision"), legend = find("#legend");
    canvas.hidden = legend.hidden = !map || !this.size || !find("#show-precision").checked;
    if (!canvas.hidden) {
      [canvas.width, canvas.height] = [map.noise_px[0].length, map.noise_px.length];
      canvas.style.width = `${Math.min((100 * canvas.width * map.cell_px) / this.size[0], 100)}%`;
      canvas.style.height = `${Math.min((100 * canvas.height * map.cell_px) / this.size[1], 100)}%`;
      const pen = canvas.getContext("2d");
      map.noise_px.forEach((row, y) => row.forEach((px, x) => {
        pen.fillStyle = PRECISION.find(([most]) => (px ?? Infinity) <= most)[1];
        pen.fillRect(x, y, 1, 1);
      }));
      legend.replaceChildren(...PRECISION.map(([most, colour]) => {
        const key = element("span", {}, most < Infinity ? `under ${most} px` : "worse, or no pattern");
        key.style.borderColor = colour;
        return key;
      }));
    }
    const scale = displacement().mm_per_px, px = map?.median_px;
    return px ? `${px.toPrecision(2)} px${scale > 0 ? `, ${(1000 * px * scale).toPrecision(2)} µm` : ""}` : "none";
  }

  show(active, { settings, saved }) {
    this.active = active;
    if (!this.form) return;
    find(".keep", this.form).disabled = saved;
    if (JSON.stringify(settings) === JSON.stringify(this.settings)) return; // or it would undo what is being typed
    this.settings = settings;
    for (const input of this.form.querySelectorAll("input")) input.value = settings[input.name] ?? settings.region?.[input.name] ?? "";
  }

  async tryOut(changes) {
    try {
      await ask(`cameras/${this.role}/try`, changes);
      this.bestFocus = 0;
    } finally {
      this.settings = null;
      await this.refresh();
    }
  }

  listen() {
    on(this.form, "submit", () => {
      const typed = [...new FormData(this.form)].filter(([, value]) => value.trim());
      const region = Object.fromEntries(typed.filter(([key]) => REGION_KEYS.includes(key)));
      const changes = Object.fromEntries(typed.filter(([key]) => !REGION_KEYS.includes(key)));
      return this.tryOut(this.role === "speckle" ? { ...changes, region: Object.keys(region).length ? region : null } : changes);
    });
    on(find(".keep", this.form), "click", async () => {
      const { needs_reference: moved } = await ask(`cameras/${this.role}/save`, {});
      say(`The camera's settings are saved.${moved ? " The region is new, so check every recipe's shapes and take new references." : ""}`, moved ? "INVALID" : "PASS");
      await this.refresh();
    });
    if (this.role !== "speckle") return;
    on("#whole-sensor", "click", () => this.tryOut({ region: null }));
    on("#draw-region", "click", () => drawRegion((box) => act(() => {
      const origin = [this.settings.region?.x_px ?? 0, this.settings.region?.y_px ?? 0, 0, 0];
      const stepped = (n) => origin[n] + REGION_STEP_PX * Math.floor(box[n] / REGION_STEP_PX);
      return this.tryOut({ region: Object.fromEntries(REGION_KEYS.map((key, n) => [key, stepped(n)])) });
    })));
  }
}
