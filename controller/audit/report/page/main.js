// Fills in the head of the page, and connects the charts, the panel and the zoom buttons.
"use strict";

function showHead(content) {
  const period = periodOf(content.start, content.end);
  document.title = `Capstan report, ${period}`;
  byId("cluster").textContent = content.cluster;
  byId("window").textContent = period;
  byId("costs").textContent = content.costs.note;
  byId("blind-legend").hidden = content.blind.every(([since, until]) => until - since < 5);
  byId("colophon").textContent =
    "Drag across a chart to zoom, and double-click to see all. Click a mark for its decision, " +
    `or a bar for its node. Recorded by Capstan ${content.build}.`;
  const marked = (mark) => content.events.filter((e) => e.listed && e.mark === mark).length;
  const totals = {
    "Scale-ups": figure(marked("up")),
    Removals: figure(marked("down")),
    ...(marked("swap") ? { Replacements: figure(marked("swap")) } : {}),
    Problems: figure(marked("problem")),
    "Longest pod wait": durationOf(content.longestWait),
    "Hourly cost": content.costs.hourly,
    ...(content.costs.saving ? { "Consolidation could save": content.costs.saving } : {}),
  };
  for (const [name, value] of Object.entries(totals)) {
    byId("totals").append(element("div", "", element("dt", "", name), element("dd", "", value)));
  }
}

function connectZoom(timeline) {
  const moves = {
    earlier: () => timeline.stretch(-0.5, -0.5),
    later: () => timeline.stretch(0.5, 0.5),
    "zoom-out": () => timeline.stretch(-0.5, 0.5),
    "zoom-in": () => timeline.stretch(0.25, -0.25),
    "zoom-reset": () => timeline.zoom(...timeline.whole),
  };
  const update = () => {
    const [since, until] = timeline.range;
    byId("range").textContent = durationOf(until - since);
    byId("range").title = periodOf(since, until);
    for (const id of Object.keys(moves)) byId(id).disabled = id !== "zoom-in" && !timeline.isZoomed;
  };
  for (const [id, move] of Object.entries(moves)) byId(id).addEventListener("click", move);
  timeline.addEventListener("change", update);
  update();
}

function connectKeys(timeline) {
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") timeline.choose(null);
    if (event.key === "/" && event.target !== byId("search")) {
      event.preventDefault();
      byId("search").focus();
    }
  });
}

function main() {
  const content = JSON.parse(byId("content").textContent);
  const timeline = new Timeline(content);
  showHead(content);
  timeline.mount(byId("charts"));
  new Panel(content, timeline).mount();
  connectZoom(timeline);
  connectKeys(timeline);
}

main();
