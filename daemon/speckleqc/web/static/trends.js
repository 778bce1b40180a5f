// Draws the trends with Plotly. Plotly reads markup in its texts, so users' text is only ever set as DOM text.
"use strict";

const VERDICTS = {
  PASS: { symbol: "circle", size: 6, color: "#0072b2" },
  INVALID: { symbol: "triangle-up", size: 10, color: "#e69f00" },
  FAIL: { symbol: "x", size: 10, color: "#d55e00" },
};
const LIMIT = { color: "#1d2733", dash: "dash", width: 1.5, shape: "hv" };
const CONTROL = { color: "#009e73", dash: "dot", width: 1.5, shape: "hv" };
const LINES = { limit: LIMIT, min_limit: LIMIT, control_high: CONTROL, control_low: CONTROL, average: { color: "#009e73", width: 1.5 } };
const CONFIG = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false, showAxisRangeEntryBoxes: false };

const [charts, state, zoomOut] = ["charts", "state", "zoom-out"].map((id) => document.getElementById(id));
let newestRequest = 0;

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function traces(chart) {
  const [bottom, top] = chart.scale;
  const lines = Object.entries(LINES)
    .filter(([name]) => chart[name].some((value) => value !== null))
    .map(([name, line]) => ({ name, line, x: chart.times, y: chart[name], mode: "lines", hoverinfo: "skip", connectgaps: name === "average" }));
  const points = Object.entries(VERDICTS).map(([name, marker]) => {
    const parts = [...chart.ids.keys()].filter((n) => chart.verdicts[n] === name && chart.values[n] !== null);
    const edge = (n) => Math.min(Math.max(chart.values[n], bottom), top);
    return {
      name,
      marker,
      mode: "markers+text",
      cliponaxis: false,
      x: parts.map((n) => chart.times[n]),
      y: parts.map(edge),
      text: parts.map((n) => (edge(n) === chart.values[n] || chart.offScale > 5 ? "" : chart.texts[n])),
      textposition: "middle left",
      customdata: parts.map((n) => chart.ids[n]),
      hovertext: parts.map((n) => `${chart.texts[n]}<br>${name}, result ${chart.ids[n]}<br>${chart.times[n].slice(0, 19).replace("T", " ")}`),
      hoverinfo: "text",
    };
  });
  return [...lines, ...points];
}

async function draw(chart, zoom) {
  const [card, heading, plot] = [element("section", "", "card"), element("h3"), element("div", "", "plot")];
  chart.offScale = chart.values.filter((value) => value !== null && (value < chart.scale[0] || value > chart.scale[1])).length;
  const notes = [
    chart.words,
    chart.limits && `${chart.limits}, ${chart.beyond} of ${chart.parts} parts beyond`,
    chart.offScale && `${chart.offScale} off the scale, drawn at its edge`,
    chart.ids.length < chart.parts && "zoom in to see every part",
  ];
  heading.append(element("bdi", chart.title), " ", element("small", notes.filter(Boolean).join(" · ")));
  card.append(heading, plot);
  charts.append(card);
  const layout = {
    font: { family: "system-ui, sans-serif", size: 13, color: "#1d2733" },
    margin: { l: 55, r: 15, t: 12, b: 42 },
    showlegend: false,
    hovermode: "closest",
    xaxis: { type: "date", range: zoom, showgrid: false },
    yaxis: { range: chart.scale, fixedrange: true, zeroline: false, automargin: true },
  };
  await Plotly.newPlot(plot, traces(chart), layout, CONFIG);
  plot.on("plotly_click", ({ points }) => location.assign(charts.dataset.result.replace(/0$/, points[0].customdata)));
  plot.on("plotly_relayout", (change) => Object.keys(change).some((key) => key.startsWith("xaxis.range")) && show(plot.layout.xaxis.range));
}

// Each zoom asks the station again, as a long trend comes thinned and the scale should fit what is shown.
async function show(zoom) {
  const request = ++newestRequest;
  const search = new URLSearchParams(location.search);
  search.set("last_id", charts.dataset.lastId);
  for (const time of zoom ?? []) search.append("zoom", time.replace(/\.(\d+)$/, (_, digits) => `.${digits.padEnd(6, "0")}`));
  state.textContent = "Loading…";
  try {
    const response = await fetch(`${charts.dataset.address}?${search}`);
    if (!response.ok) {
      throw new Error(new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main p").textContent);
    }
    const answer = await response.json();
    if (request !== newestRequest) return;
    const scrolled = scrollY;
    charts.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
    charts.replaceChildren();
    await Promise.all(answer.map((chart) => draw(chart, zoom && [...zoom])));
    scrollTo(0, scrolled);
    state.textContent = answer.length ? "" : "These parts have no such measurement.";
    zoomOut.disabled = !zoom;
  } catch (error) {
    state.textContent = `The trends could not be loaded. ${error.message}`;
  }
}

zoomOut.addEventListener("click", () => show());
for (const select of document.querySelectorAll(".filters select")) select.addEventListener("change", () => select.form.submit());
show();
