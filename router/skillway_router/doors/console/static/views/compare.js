// How two runs differ: in what their calls said, and in where their time went.

import { rpc } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, duration } from "../lib/format.js";
import { Query } from "../lib/query.js";
import { route } from "../lib/route.js";
import { byService, trace } from "../lib/trace.js";
import * as ui from "../parts/widgets.js";

export function compareView() {
  const comparison = new Query(async () => {
    const ids = [route().params.before, route().params.after];
    const runs = await Promise.all(
      ids.map((run_id) => rpc("Runs/GetRun", { run_id, max_chars: 0 })),
    );
    runs.sort((a, b) => a.summary.started_at - b.summary.started_at);
    const [before, after] = runs.map((run) => run.summary.run_id);
    return { runs, times: times(runs), ...(await rpc("Runs/DiffRuns", { before, after })) };
  });
  return {
    title: "Compare",
    feeds: [comparison],
    render: () => [ui.heading("Compare runs"), ui.loaded(comparison, render)],
  };
}

function render({ runs, times, differences }) {
  const side = ({ summary }, index) =>
    ui.card(
      [index ? "After" : "Before", ui.runLink(summary.run_id), ui.badge(summary.status)],
      ui.facts({
        Service: `${summary.service} ${summary.version}`,
        Started: clock(summary.started_at),
        Took: duration(summary.ended_at - summary.started_at),
      }),
    );
  const change = (by) =>
    h("span", { class: by > 0 ? "bad" : "good" }, by > 0 ? "+" : "−", duration(Math.abs(by)));
  return [
    h("div.columns", runs.map(side)),
    h(
      "div.split",
      ui.card(
        "How long each service held up the run",
        ui.table(times, {
          Service: (it) => ui.serviceLink(it.name),
          "Before#": (it) => duration(it.before),
          "After#": (it) => duration(it.after),
          "Change#": (it) => change(it.after - it.before),
        }),
      ),
      ui.card(
        "What differs",
        differences.length
          ? ui.differences(differences)
          : h("p", "Nothing: their calls, inputs and outputs are the same."),
      ),
    ),
  ];
}

/** The largest change comes first. */
function times(runs) {
  const [before, after] = runs.map(
    (run) => new Map(byService(trace(run).spans).map(({ name, own }) => [name, own])),
  );
  return [...new Set([...before.keys(), ...after.keys()])]
    .map((name) => ({ name, before: before.get(name) ?? 0, after: after.get(name) ?? 0 }))
    .filter(({ before, after }) => before !== after)
    .sort((a, b) => Math.abs(b.after - b.before) - Math.abs(a.after - a.before));
}
