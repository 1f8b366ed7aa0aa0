// Works out what a run's records mean: where its time went, and which call it failed by.

/** Starts are read from one clock and durations from another, so ends are not exact. */
const SLACK = 0.0002;

/**
 * Gives a span for each call, in the records' order, with `start` and `end` in seconds into the
 * run, its `row` in a flame graph and, if it is on the critical path, its `own` time there.
 */
export function trace({ summary, calls }) {
  const byKey = new Map();
  const lastSeen = calls.reduce((at, it) => Math.max(at, it.started_at + it.elapsed_seconds), 0);
  const now = summary.status === "RUN_STATUS_RUNNING" ? Date.now() / 1000 : summary.ended_at;
  for (const call of calls) {
    const parent = byKey.get(call.parent_key);
    const start = Math.max(0, call.started_at - calls[0].started_at);
    const unfinished = parent?.end ?? Math.max(now, lastSeen) - calls[0].started_at;
    const end = call.elapsed_seconds ? start + call.elapsed_seconds : Math.max(start, unfinished);
    const name = call.served_by || call.target;
    const span = { call, name, parent, children: [], start, end, critical: false, own: 0 };
    parent?.children.push(span);
    byKey.set(call.key, span);
  }
  const spans = [...byKey.values()];
  const [root] = spans;
  if (!root) return { spans };
  markCriticalPath(root);
  stack(root);
  for (const span of spans) span.row = span.parent ? span.parent.row + span.drop : 0;
  return { spans, root, fault: root.call.failure && fault(root) };
}

/** The services of a run, from the one that it waited for longest. */
export function byService(spans) {
  return [...Map.groupBy(spans, (span) => span.name)]
    .map(([name, some]) => ({
      name,
      calls: some.length,
      failed: some.filter((span) => span.call.failure),
      own: some.reduce((sum, span) => sum + span.own, 0),
      slowest: some.reduce((a, b) => (b.own > a.own ? b : a)),
    }))
    .sort((a, b) => b.own - a.own);
}

/** Backwards from its end, a call waited for the child that ended last, and so on before that. */
function markCriticalPath(span) {
  span.critical = true;
  span.own = span.end - span.start;
  let cursor = Infinity;
  for (const child of span.children.toSorted((a, b) => b.end - a.end)) {
    if (child.end > cursor + Math.min(SLACK, (child.end - child.start) / 2)) continue;
    markCriticalPath(child);
    span.own = Math.max(0, span.own - (Math.min(child.end, span.end) - child.start));
    cursor = child.start;
  }
}

/**
 * Drops each child, with all beneath it, into the highest rows that are free, and gives the height.
 * Critical ones go first, so that their path reads along the top.
 */
function stack(span) {
  const rows = [];
  for (const child of span.children.toSorted((a, b) => b.critical - a.critical)) {
    const height = stack(child);
    const collides = (other) =>
      !child.critical && other.start < child.end && child.start < other.end;
    let top = 0;
    for (let row = 0; row < top + height; row++) if (rows[row]?.some(collides)) top = row + 1;
    for (let row = top; row < top + height; row++) (rows[row] ??= []).push(child);
    child.drop = top + 1;
  }
  return rows.length + 1;
}

/** Follows a failure down to the call that it began in. One that was caught is not the cause. */
function fault(span) {
  const { failure } = span.call;
  const isCutOff = !failure || failure.reason === "DEADLINE_EXCEEDED";
  const cause = span.children.findLast(({ call, critical, end }) => {
    if (call.state === "CALL_STATE_SUCCEEDED") return false;
    if (isCutOff) return critical && span.end - end < (span.end - span.start) / 20;
    return failure.service !== span.name && call.failure?.service === failure.service;
  });
  return cause ? fault(cause) : span;
}
