// The charts together: they share one time range, one search and one chosen item.
"use strict";

const SHORTEST_RANGE_SECONDS = 10;

function groupBy(items, keysOf) {
  const groups = new Map();
  for (const item of items) {
    for (const key of keysOf(item)) {
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(item);
    }
  }
  return groups;
}

function chartSubjects(content) {
  const marked = content.events.filter((event) => event.mark && event.listed);
  marked.sort((a, b) => a.time - b.time);
  const marks = groupBy(marked, (event) => {
    const groups = (event.subjects ?? []).filter((subject) => subject.startsWith("group/"));
    return groups.length ? groups : [""];
  });
  const nodes = groupBy(content.nodes, (node) => [node.group]);
  const pending = {
    name: "Pending pods",
    bounds: "whole cluster",
    height: 112,
    curves: [
      {
        points: content.pending,
        stroke: "pending",
        fill: "pending-fill",
        describe: (count) => `${figure(count)} pending`,
      },
    ],
    bands: { blind: content.blind },
    marks: marks.get("") ?? [],
    nodes: [],
  };
  const groups = content.groups.map((group) => ({
    ...group,
    height: 122,
    curves: [
      { points: group.ready, fill: "ready", describe: (count) => `${figure(count)} ready` },
      { points: group.replicas, stroke: "replicas", describe: (n) => counted(n, "replica") },
    ],
    bands: { blind: content.blind, rollout: group.rollouts },
    marks: marks.get(`group/${group.key}`) ?? [],
    nodes: nodes.get(group.key) ?? [],
  }));
  return [pending, ...groups];
}

// Fires "change" when the range or the search does, "choose" and "list-nodes".
class Timeline extends EventTarget {
  constructor(content) {
    super();
    this.whole = [content.start, Math.max(content.end, content.start + SHORTEST_RANGE_SECONDS)];
    this.range = this.whole;
    this.words = [];
    this.chosen = null;
    this.charts = chartSubjects(content).map((subject) => new Chart(subject, this));
  }

  mount(container) {
    container.append(...this.charts.map((chart) => chart.root));
    // Only the charts near the screen exist, so fifty groups cost no more than five.
    for (const chart of this.charts) {
      const toggle = (entries) => (entries.at(-1).isIntersecting ? chart.show() : chart.hide());
      new IntersectionObserver(toggle, { rootMargin: "400px" }).observe(chart.root);
    }
    addEventListener("resize", () => this.refresh());
    addEventListener("beforeprint", () => this.charts.forEach((chart) => chart.show()));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.refresh());
  }

  get isZoomed() {
    return this.range.some((time, side) => time !== this.whole[side]);
  }

  zoom(since, until) {
    const [first, last] = this.whole;
    const length = Math.max(until - since, SHORTEST_RANGE_SECONDS);
    const start = Math.max(Math.min((since + until - length) / 2, last - length), first);
    this.range = length >= last - first ? this.whole : [start, start + length];
    this.changed();
  }

  // Each end moves by a share of the range's length.
  stretch(startShare, endShare) {
    const [since, until] = this.range;
    this.zoom(since + startShare * (until - since), until + endShare * (until - since));
  }

  search(text) {
    this.words = text.toLowerCase().split(/\s+/).filter(Boolean);
    for (const chart of this.charts.slice(1)) chart.root.hidden = !this.concerns(chart.subject);
    this.changed();
  }

  matches(item) {
    if (!this.words.length) return true;
    item.haystack ??= [item.text, item.kind, item.name, item.group, item.summary, item.subjects]
      .flat()
      .join(" ")
      .toLowerCase();
    return this.words.every((word) => {
      const id = /^#\d+$/.test(word) && Number(word.slice(1));
      return id ? id === item.seq || id === item.decision : item.haystack.includes(word);
    });
  }

  concerns(group) {
    const isNamed = this.words.every((word) => group.key.toLowerCase().includes(word));
    return isNamed || [group.marks, group.nodes].some((all) => all.some((x) => this.matches(x)));
  }

  choose(item) {
    this.chosen = item;
    this.refresh();
    this.dispatchEvent(new Event("choose"));
  }

  listNodes(group) {
    this.dispatchEvent(new CustomEvent("list-nodes", { detail: group }));
  }

  changed() {
    this.refresh();
    this.dispatchEvent(new Event("change"));
  }

  refresh() {
    this.charts.filter((chart) => !chart.root.hidden).forEach((chart) => chart.refresh());
  }
}
