// The side panel: lists of what lies in the range and matches the search, and one item's story.
"use strict";

const PAGE_ROWS = 100;

class Panel {
  constructor(content, timeline) {
    this.timeline = timeline;
    this.events = new Map(content.events.map((event) => [event.seq, event]));
    this.stories = groupBy(content.events, (event) => (event.decision ? [this.rootOf(event)] : []));
    this.nodes = groupBy(content.nodes, (node) => [`node/${node.name}`]);
    this.hasManyDays = dateOf(content.start) !== dateOf(content.end);
    const listed = content.events.filter((event) => event.listed);
    const highlights = listed.filter((event) => event.mark);
    this.lists = { highlights, events: listed, nodes: content.nodes };
    this.tab = highlights.length ? "highlights" : "events";
  }

  // A replacement's scale-ups and removals are told as part of it.
  rootOf(event) {
    return this.events.get(event.decision)?.partOf ?? event.decision;
  }

  mount() {
    const { timeline } = this;
    for (const tab of byId("tabs").children) {
      tab.addEventListener("click", () => this.openTab(tab.dataset.list));
    }
    byId("search").addEventListener("input", () => this.search(byId("search").value));
    timeline.addEventListener("change", () => this.showList());
    timeline.addEventListener("choose", () => this.showStory());
    timeline.addEventListener("list-nodes", ({ detail: group }) => {
      this.tab = "nodes";
      this.search((byId("search").value = group));
    });
    this.showList();
  }

  openTab(name) {
    this.tab = name;
    this.timeline.choose(null);
    this.showList();
  }

  search(text) {
    this.timeline.chosen = null;
    this.timeline.search(text);
    this.showStory();
  }

  found(name) {
    const [min, max] = this.timeline.range;
    const inRange = (item) => (item.until ?? item.time) >= min && (item.since ?? item.time) <= max;
    const isShown = (item) => !this.timeline.isZoomed || inRange(item);
    return this.lists[name].filter((item) => isShown(item) && this.timeline.matches(item));
  }

  showList() {
    byId("list").replaceChildren();
    byId("list").scrollTop = 0;
    for (const tab of byId("tabs").children) {
      const items = this.found(tab.dataset.list);
      tab.querySelector("span").textContent = figure(items.length);
      tab.setAttribute("aria-pressed", tab.dataset.list === this.tab);
      if (tab.dataset.list !== this.tab) continue;
      const nothing = element("p", "faint", "Nothing here. Try another list, or a wider range.");
      byId("list").append(...(items.length ? this.rows(items) : [nothing]));
    }
  }

  // One page of rows, and a button that puts the next page in its own place.
  rows(items) {
    const rows = items.slice(0, PAGE_ROWS).map((item) => this.row(item));
    const rest = items.slice(PAGE_ROWS);
    const label = `Show more (${figure(rest.length)} left)`;
    const more = button("action", () => more.replaceWith(...this.rows(rest)), label);
    return rest.length ? [...rows, more] : rows;
  }

  row(item) {
    return button(
      item === this.timeline.chosen ? "row chosen" : "row",
      () => this.timeline.choose(item),
      element("i", `mark ${item.mark ?? ""}`),
      element("span", "faint", this.caption(item)),
      element("span", "text", item.text ?? item.name),
    );
  }

  caption(item) {
    const when = this.hasManyDays ? momentOf : clockOf;
    if (item.seq) return `${when(item.time)} · #${item.seq} · ${item.kind}`;
    return `${when(item.since)} to ${when(item.until)} · ${item.status}`;
  }

  showStory() {
    const item = this.timeline.chosen;
    const story = byId("story");
    story.hidden = !item;
    byId("list").hidden = Boolean(item);
    if (!item) return;
    const isNode = !item.seq;
    const root = this.events.get(this.rootOf(item)) ?? item;
    const steps = isNode
      ? item.chain.map((seq) => this.events.get(seq))
      : (this.stories.get(this.rootOf(item)) ?? [item]);
    story.replaceChildren(
      this.actions(steps.length ? steps.map((step) => step.time) : [item.since, item.until]),
      element("p", "faint", this.caption(root)),
      ...(isNode ? this.nodeStory(item, steps) : this.decisionStory(root, steps)),
    );
    story.scrollTop = 0;
    story.focus();
  }

  actions(times) {
    const margin = Math.max((times.at(-1) - times[0]) / 5, 30);
    const zoom = () => this.timeline.zoom(times[0] - margin, times.at(-1) + margin);
    return element(
      "div",
      "actions",
      button("action", () => this.timeline.choose(null), "‹ Back"),
      button("action", zoom, "Zoom to this"),
    );
  }

  nodeStory(node, steps) {
    return [
      element("h2", "", `Node ${node.name}`),
      ...node.summary.map((paragraph) => element("p", "paragraph", paragraph)),
      ...section("Where its pods were found to fit", bullets(node.moves)),
      ...section("What happened", this.rows(steps)),
    ];
  }

  decisionStory(decision, steps) {
    const subjects = new Set(steps.flatMap((step) => step.subjects ?? []));
    const nodes = [...subjects].flatMap((subject) => this.nodes.get(subject) ?? []);
    const links = nodes.map((node) => button("link", () => this.timeline.choose(node), node.name));
    const evidence = (decision.evidence ?? []).flatMap(([name, lines]) => [
      element("dt", "", name),
      element("dd", "", ...lines.map((line) => element("div", "", line))),
    ]);
    return [
      element("h2", "", decision.text),
      ...section("Outcome", decision.outcome ? [element("p", "outcome", decision.outcome)] : []),
      ...section("Options rejected", bullets(decision.rejected)),
      ...section("What followed", this.rows(steps.filter((step) => step !== decision))),
      ...section("Nodes", links),
      ...section("Evidence", evidence.length ? [element("dl", "", ...evidence)] : []),
    ];
  }
}

function section(title, children) {
  return children.length ? [element("h3", "", title), ...children] : [];
}

function bullets(lines = []) {
  return lines.length ? [element("ul", "", ...lines.map((line) => element("li", "", line)))] : [];
}
