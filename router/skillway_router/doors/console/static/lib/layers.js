// Lays out a dependency graph in columns, callers on the left, with few crossings.

export const BOX = { width: 176, height: 42 };
const GAP = { x: 80, y: 7 };
const SWEEPS = 12;

/** Takes names and `{from, to}` edges. Gives each name's corner, and each edge's SVG path. */
export function layOut(names, edges) {
  const depths = depthsOf(names, edges);
  const columns = [];
  const slots = new Map();
  function slot(name, depth) {
    const id = `${depth} ${name}`;
    if (!slots.has(id)) {
      const height = depth === depths.get(name) ? BOX.height : 0;
      slots.set(id, { x: depth * (BOX.width + GAP.x), y: 0, height, left: [], right: [] });
      (columns[depth] ??= []).push(slots.get(id));
    }
    return slots.get(id);
  }

  const boxes = new Map(names.map((name) => [name, slot(name, depths.get(name))]));
  // A long edge takes a flat slot in each column that it crosses, so it never runs behind a box.
  // Those to one service share theirs, which bundles the many edges to a model into one.
  const routes = edges.map((edge) => {
    const stops = [boxes.get(edge.from)];
    for (let depth = depths.get(edge.from) + 1; depth < depths.get(edge.to); depth++) {
      stops.push(slot(edge.to, depth));
    }
    stops.push(boxes.get(edge.to));
    stops.slice(1).forEach((stop, index) => {
      stop.left.push(stops[index]);
      stops[index].right.push(stop);
    });
    return stops;
  });

  spread(columns[0] ?? []);
  for (let sweep = 0; sweep < SWEEPS; sweep++) columns.forEach(settle);
  const all = [...slots.values()];
  const top = Math.min(...all.map((each) => each.y));
  for (const each of all) each.y -= top;
  return {
    boxes,
    paths: routes.map(pathThrough),
    width: Math.max(0, ...all.map((each) => each.x + BOX.width)),
    height: Math.max(0, ...all.map((each) => each.y + each.height)),
  };
}

/** Each is a column past its furthest caller. An edge that closes a cycle is ignored. */
function depthsOf(names, edges) {
  const inward = Map.groupBy(edges, (edge) => edge.to);
  const depths = new Map();
  function depthOf(name) {
    if (!depths.has(name)) {
      depths.set(name, -1);
      const callers = (inward.get(name) ?? []).map((edge) => depthOf(edge.from));
      depths.set(name, Math.max(-1, ...callers) + 1);
    }
    return depths.get(name);
  }
  names.forEach(depthOf);
  return depths;
}

const middle = (slot) => slot.y + slot.height / 2;
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Gives a first order, depth first, in which each agent's family stays together. */
function spread(roots) {
  const seen = new Set();
  function visit(slot) {
    if (seen.has(slot)) return;
    slot.y = (seen.add(slot).size * BOX.height) / 2;
    slot.right.forEach(visit);
  }
  roots.forEach(visit);
}

/** Moves each slot level with its callers, or else its callees. Those that collide move as one. */
function settle(column) {
  for (const slot of column) {
    slot.goal = mean([slot.left, slot.right, [slot]].find((some) => some.length).map(middle));
  }
  const blocks = [];
  for (const slot of column.sort((a, b) => a.goal - b.goal)) {
    let block = { slots: [slot], top: slot.goal - slot.height / 2, size: slot.height + GAP.y };
    while (blocks.length && blocks.at(-1).top + blocks.at(-1).size > block.top) {
      const above = blocks.pop();
      const slots = [...above.slots, ...block.slots];
      const pull = (block.top - above.size - above.top) * (block.slots.length / slots.length);
      block = { slots, top: above.top + pull, size: above.size + block.size };
    }
    blocks.push(block);
  }
  for (let { slots, top } of blocks) {
    for (const slot of slots) {
      slot.y = top;
      top += slot.height + GAP.y;
    }
  }
}

function pathThrough([first, ...stops]) {
  let [x, y] = [first.x + BOX.width, middle(first)];
  let path = `M${x} ${y}`;
  for (const stop of stops) {
    const level = middle(stop);
    path += `C${x + GAP.x / 2} ${y} ${stop.x - GAP.x / 2} ${level} ${stop.x} ${level}`;
    [x, y] = [stop.x + BOX.width, level];
    if (!stop.height) path += `H${x}`;
  }
  return path;
}
