// A run as a flame graph: time runs to the right, and each call hangs beneath its caller.

import { afterDraw, h } from "../lib/dom.js";
import { duration, words } from "../lib/format.js";

const ROW = 26;
const TICKS = [0, 0.25, 0.5, 0.75, 1];
/** In percent of the width. The first keeps the briefest call in sight. */
const NARROWEST = { bar: 0.2, name: 3, duration: 14 };

/** `frame` is the span whose time fills the width. */
export function flameGraph({ spans, fault }, { selected, frame, onSelect, onZoom }) {
  const length = frame.end - frame.start || 1;
  const place = (time) => 100 * Math.max(0, Math.min(1, (time - frame.start) / length));
  const shown = spans.filter((span) => span.end >= frame.start && span.start <= frame.end);

  function block(span) {
    const { call, name, start, end, row, critical } = span;
    const width = Math.max(NARROWEST.bar, place(end) - place(start));
    const tries = call.failed_attempts.length;
    const isRetried = tries > 0 && call.state === "CALL_STATE_SUCCEEDED";
    const label = `${span === fault ? "✕ " : isRetried ? "↻ " : ""}${name}`;
    const took = ` · ${duration(end - start)}`;
    const marks = [words(call.state), critical && "critical", span === fault && "fault"];
    // An inner <svg> clips its label.
    return h(
      "svg.span",
      {
        key: call.key,
        id: `call-${call.key}`,
        class: marks.filter(Boolean).join(" "),
        role: "option",
        "aria-selected": span === selected,
        x: `${Math.min(place(start), 100 - width)}%`,
        y: row * ROW,
        width: `${width}%`,
        height: ROW - 3,
        onclick: () => onSelect(span),
        ondblclick: () => onZoom(span),
      },
      h(
        "title",
        `${label}${took}, ${words(call.state)}${critical ? ", on the critical path" : ""}`,
      ),
      h("rect", { width: "100%", height: "100%", rx: 3 }),
      width > NARROWEST.name &&
        h("text", { x: 6, y: 16 }, label, width > NARROWEST.duration && h("tspan", took)),
    );
  }

  function onkeydown(event) {
    const siblings = selected.parent?.children ?? [];
    const target = {
      ArrowUp: selected.parent,
      ArrowDown: selected.children.find((child) => child.critical),
      ArrowLeft: siblings[siblings.indexOf(selected) - 1],
      ArrowRight: siblings[siblings.indexOf(selected) + 1],
    };
    if (event.key === "Enter") onZoom(selected);
    if (!(event.key in target) || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (target[event.key]) onSelect(target[event.key]);
  }

  const tick = (part) =>
    h("span", frame.start + part ? duration(frame.start + part * length) : "0");
  return [
    h("div.axis", TICKS.map(tick)),
    h(
      "div.flame",
      {
        tabindex: 0,
        role: "listbox",
        "aria-label": "Calls",
        "aria-activedescendant": `call-${selected.call.key}`,
        onkeydown,
      },
      h(
        "svg",
        {
          role: "none",
          width: "100%",
          height: ROW * (1 + Math.max(...shown.map((span) => span.row))),
        },
        shown.map(block),
      ),
    ),
  ];
}

/** Scrolls the graph, and not the page, until a span is in sight. */
export function reveal({ row }) {
  afterDraw(() => {
    const graph = document.querySelector(".flame");
    if (!graph) return;
    const lowest = (row + 2) * ROW - graph.clientHeight;
    graph.scrollTop = Math.min(Math.max(graph.scrollTop, lowest), (row - 1) * ROW);
  });
}
