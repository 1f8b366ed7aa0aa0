// Draws services and the calls between them.

import { h, memo } from "../lib/dom.js";
import { clip, count, duration, percent, rate } from "../lib/format.js";
import { BOX, layOut } from "../lib/layers.js";

const MARGIN = 6;
const LONGEST_NAME = 20;
/** A graph that would have to shrink further than this to fit scrolls instead. */
const LEAST_SCALE = 0.8;

const layOutShape = memo((shape) => layOut(...JSON.parse(shape)));
let pointedAt = null;

/** A node is `{name, isAgent, health, traffic, href, isMarked}`; an edge `{from, to, calls, …}`. */
export function graph(nodes, edges) {
  const linked = new Set(edges.flatMap(({ from, to }) => [from, to]));
  const names = nodes.map((node) => node.name).filter((name) => linked.has(name));
  const loose = nodes.filter((node) => !linked.has(node.name));
  const shape = JSON.stringify([names, edges.map(({ from, to }) => ({ from, to }))]);
  const { boxes, paths, width, height } = layOutShape(shape);

  const busiest = Math.max(1, ...edges.map((edge) => edge.calls));
  const wire = ({ from, to, calls, errors, isFallback }, index) =>
    h(
      "path.wire",
      {
        d: paths[index],
        class: [
          isFallback ? "fallback" : !calls && "idle",
          errors > calls / 100 && "bad",
          [from, to].includes(pointedAt) && "lit",
        ]
          .filter(Boolean)
          .join(" "),
        "stroke-width": 1.25 + 2.25 * Math.sqrt(calls / busiest),
      },
      h(
        "title",
        `${from} → ${to}: `,
        isFallback ? "fallback" : `${count(calls)} calls, ${count(errors)} failed`,
      ),
    );
  const alone = (node) => picture(BOX, box(node, { x: 0, y: 0 }), { key: node.name });
  return [
    names.length > 0 &&
      h(
        "div.scroll.graph",
        { class: linked.has(pointedAt) && "pointing" },
        picture({ width, height }, [
          edges.map(wire),
          nodes.map((node) => boxes.has(node.name) && box(node, boxes.get(node.name))),
        ]),
      ),
    loose.length > 0 && [
      names.length > 0 && h("h3", "Used by no agent"),
      h("div.loose", loose.map(alone)),
    ],
  ];
}

function picture(size, content, props) {
  const [width, height] = [size.width + 2 * MARGIN, size.height + 2 * MARGIN];
  const viewBox = `${-MARGIN} ${-MARGIN} ${width} ${height}`;
  // The stylesheet lets it shrink with its card, down to the width of the strut beside it.
  return h(
    "div.picture",
    props,
    h("svg", { viewBox, width, height }, content),
    h("svg", { width: width * LEAST_SCALE, height: 0 }),
  );
}

function box({ name, isAgent, health, traffic, href, isMarked }, { x, y }) {
  const { calls, errors, seconds, p95_seconds } = traffic;
  const point = (at) => () => (pointedAt = at);
  const isUp = health.state !== "down" && health.state !== "missing";
  const activity = calls
    ? `${rate(calls / seconds)} · ${duration(p95_seconds)}`
    : seconds > 0 && "idle";
  return h(
    "a.node",
    {
      key: name,
      href,
      class: [health.state, isAgent && "agent", isMarked && "marked"].filter(Boolean).join(" "),
      "aria-label": `${name}, ${health.state}`,
      transform: `translate(${x} ${y})`,
      onpointerenter: point(name),
      onpointerleave: point(null),
      onfocus: point(name),
      onblur: point(null),
    },
    h("title", `${name}: ${health.reason ?? health.state}`),
    h("rect", { ...BOX, rx: isAgent ? 16 : 5 }),
    h("circle", { cx: 16, cy: 14, r: 4 }),
    h("text.name", { x: 27, y: 18 }, clip(name, LONGEST_NAME)),
    h(
      "text.detail",
      { x: 27, y: 33 },
      isUp ? activity : health.state,
      errors > 0 && h("tspan.bad", ` · ${percent(errors / calls)} ✕`),
    ),
  );
}
