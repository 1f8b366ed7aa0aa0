// One run. It opens on the call that made it fail or, if none did, on the one that made it slow.

import { rpc } from "../lib/api.js";
import { h, memo } from "../lib/dom.js";
import { amount, clock, count, duration, NONE, percent, plural, usage } from "../lib/format.js";
import { Query } from "../lib/query.js";
import { href, route, setParams } from "../lib/route.js";
import { byService, trace } from "../lib/trace.js";
import { callDetail } from "../parts/call.js";
import { confirmThen } from "../parts/confirm.js";
import { flameGraph, reveal } from "../parts/flame.js";
import * as ui from "../parts/widgets.js";

/** Of each payload. The rest is fetched on request. */
const FIRST_CHARS = 600;
const OPEN = ["RUN_STATUS_RUNNING", "RUN_STATUS_STOPPED"];

export function runView(run_id) {
  const details = new Map();
  let zoomedKey;

  const run = new Query(async () => {
    const record = await rpc("Runs/GetRun", { run_id, max_chars: FIRST_CHARS });
    const traced = trace(record);
    const value = { summary: record.summary, services: byService(traced.spans), ...traced };
    run.pollEvery(OPEN.includes(record.summary.status) ? interval(record) : Infinity);
    if (!run.value && value.root) reveal(selection(value));
    return value;
  });
  const replay = new Query(() => rpc("Runs/ReplayRun", { run_id }));
  const cancel = new Query(() => rpc("Runs/CancelRun", { run_id }).then(() => run.run()));

  const flame = memo((value, selected, frame) =>
    flameGraph(value, { selected, frame, onSelect, onZoom }),
  );

  function selection({ spans, fault, services }) {
    const { call: key } = route().params;
    return spans.find((span) => span.call.key === key) ?? fault ?? services[0].slowest;
  }

  function onSelect(span) {
    const frame = run.value.spans.find((each) => each.call.key === zoomedKey);
    if (frame && (span.end < frame.start || span.start > frame.end)) zoomedKey = undefined;
    setParams({ call: span.call.key });
    reveal(span);
  }

  function onZoom({ call }) {
    zoomedKey = zoomedKey === call.key ? undefined : call.key;
  }

  function detail(span) {
    const id = `${span.call.key} ${span.call.state}`;
    if (!details.has(id)) details.set(id, callDetail(run_id, span.call));
    return details.get(id)(span);
  }

  function askToCancel() {
    const consequence = "Its calls are stopped where they are. What they have done stays done.";
    confirmThen({ question: "Cancel this run?", consequence, verb: "Cancel the run" }, () =>
      cancel.runAfresh(),
    );
  }

  function calls(value) {
    const selected = selection(value);
    const frame = value.spans.find((span) => span.call.key === zoomedKey) ?? value.root;
    const zoom = zoomedKey
      ? ui.button("Zoom out", () => onZoom(frame))
      : ui.button("Zoom in", () => onZoom(selected));
    return [
      ui.card(["Calls", h("div.actions", legend(), zoom)], flame(value, selected, frame)),
      h("div.split", ui.card("Where the time went", timeTable(value, onSelect)), detail(selected)),
    ];
  }

  function render(value) {
    const { summary } = value;
    return [
      ui.heading(
        ["Run of ", ui.serviceLink(summary.service)],
        ui.badge(summary.status),
        OPEN.includes(summary.status)
          ? ui.button("Cancel", askToCancel, { tone: "danger", busy: cancel.busy })
          : ui.button("Replay", () => replay.runAfresh(), replay),
        ui.linkButton("Compare…", href("runs", { service: summary.service, with: summary.run_id })),
      ),
      ui.facts({
        Id: h("span.id", summary.run_id),
        Started: clock(summary.started_at),
        Took: summary.ended_at && duration(summary.ended_at - summary.started_at),
        Calls: summary.calls && count(summary.calls),
        Tokens: Number(summary.tokens) && count(summary.tokens),
        Cost: summary.cost && amount(summary.cost),
        User: summary.user,
        Durable: summary.durable && "yes",
      }),
      finding(value),
      summary.incomplete && ui.note("warn", "Some of its records could not be stored."),
      ui.problem(cancel.error ?? replay.error),
      replay.value && replayCard(replay.value),
      value.root ? calls(value) : ui.empty("No call is on record", "None has been stored so far."),
    ];
  }

  return { title: `Run ${run_id.slice(0, 8)}`, feeds: [run], render: () => ui.loaded(run, render) };
}

/** In seconds. The router reads every payload to answer, so a large run is asked for less often. */
function interval({ calls }) {
  const chars = calls.reduce(
    (sum, it) => sum + Number(it.input_chars) + Number(it.output_chars),
    0,
  );
  return 1 + Math.round(calls.length / 100 + chars / 1e6);
}

function finding({ summary, root, fault, services }) {
  if (fault && summary.status === "RUN_STATUS_FAILED") {
    const { reason, message } = fault.call.failure ?? summary;
    const path = [];
    for (let span = fault; span; span = span.parent) path.unshift(span.name);
    const where = h("strong", `It failed in ${fault.name} ${fault.call.version}`.trim());
    return ui.note(
      "bad",
      where,
      path.length > 1 && h("span.quiet", ` (${path.join(" › ")})`),
      h("div", h("code", reason), " ", message),
    );
  }
  if (summary.message) return ui.note("warn", h("code", summary.reason), " ", summary.message);
  if (!(services.length > 1)) return null;
  const [{ name, own, calls }] = services;
  const share = `${duration(own)}, or ${percent(own / (root.end - root.start))} of the run`;
  return ui.note(
    "",
    h("strong", `It waited longest for ${name}`),
    `: ${share}, in ${plural(calls, "call")}.`,
  );
}

function timeTable({ services, root }, onSelect) {
  const columns = {
    Service: (it) =>
      ui.button(it.name, () => onSelect(it.failed[0] ?? it.slowest), { tone: "link" }),
    "Calls#": (it) => count(it.calls),
    "Failed#": (it) => (it.failed.length ? h("span.bad", count(it.failed.length)) : NONE),
    "Held up the run#": (it) => [duration(it.own), ui.bar(it.own / (root.end - root.start))],
  };
  return ui.table(services, columns, (it) => it.name);
}

function legend() {
  const keys = { critical: "Critical path", aside: "Off the path", failed: "Failed" };
  return h(
    "div.legend",
    Object.entries(keys).map(([tone, text]) => h("span", { class: tone }, text)),
  );
}

function replayCard({ verdict, message, recalled, differences, usage: spent }) {
  return ui.card(
    ["Replay", ui.badge(verdict)],
    h("p", { role: "status" }, message, ` ${plural(recalled, "call")} answered from the record.`),
    spent && h("p", `Models spent ${usage(spent)}.`),
    differences.length > 0 && ui.differences(differences),
  );
}
