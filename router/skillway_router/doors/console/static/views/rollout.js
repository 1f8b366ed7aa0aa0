// One rollout: the two versions, the case against the new one, and the means to decide it.

import { rpc } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, count, duration, NONE, percent } from "../lib/format.js";
import { historyOf } from "../lib/mesh.js";
import { Query } from "../lib/query.js";
import { chart, trafficCharts } from "../parts/chart.js";
import { confirmThen } from "../parts/confirm.js";
import * as ui from "../parts/widgets.js";
import { noRollout } from "./rollouts.js";

const ENDINGS = ["EVENT_KIND_PROMOTED", "EVENT_KIND_ROLLED_BACK", "EVENT_KIND_SHADOW_ENDED"];
const COMMANDS = {
  PHASE_SHADOWING: ["Abort"],
  PHASE_RUNNING: ["Pause", "Promote", "Abort"],
  PHASE_PAUSED: ["Resume", "Promote", "Abort"],
  PHASE_AWAITING_PROMOTION: ["Promote", "Abort"],
};
const CONSEQUENCES = {
  Promote: ({ candidate }) =>
    `${candidate} becomes stable and gets every call, with no more judging.`,
  Abort: ({ candidate, stable }) =>
    `${stable} gets every call, except those pinned to ${candidate}.`,
};

export function rolloutView(name) {
  const status = new Query(async () => (await rpc("Admin/GetRollouts", { name })).rollouts[0], 1);
  const history = historyOf(name);
  const command = new Query((verb, if_revision) =>
    rpc(`Admin/${verb}Rollout`, { name, if_revision }).finally(() => status.run()),
  );

  /** It sends the revision on show now, so it is refused if the rollout moves on meanwhile. */
  function control(verb, rollout) {
    const send = () => command.runAfresh(verb, rollout.revision);
    const consequence = CONSEQUENCES[verb]?.(rollout);
    const question = `${verb} ${name} ${rollout.candidate}?`;
    const onclick = consequence ? () => confirmThen({ question, consequence, verb }, send) : send;
    return ui.button(verb, onclick, { tone: verb === "Abort" && "danger", busy: command.busy });
  }

  function render(rollout) {
    const { id, phase, candidate, verdict, versions, warnings, shadow } = rollout;
    const controls = COMMANDS[phase]?.map((verb) => control(verb, rollout));
    return [
      ui.heading(
        ["Rollout of ", ui.serviceLink(name), ` ${candidate}`],
        id && ui.badge(phase),
        controls,
      ),
      ui.problem(command.error),
      warnings.map((warning) => ui.note("warn", warning)),
      id
        ? [
            ui.note(
              phase === "PHASE_ROLLED_BACK" ? "bad" : "",
              h("strong", "Verdict: "),
              h("span", { role: "status" }, verdict),
            ),
            !shadow && steps(rollout),
            h(
              "div.columns",
              versions.map((version) => side(version, rollout)),
            ),
            shadow ? shadowCard(shadow) : evidence(rollout, history.value?.evidence),
            ui.loaded(history, trafficCharts),
          ]
        : noRollout(name),
      rollout.history.length > 0 && ui.card("History", ui.eventTable(rollout.history.toReversed())),
    ];
  }

  return {
    title: `Rollout of ${name}`,
    feeds: [status, history],
    render: () => ui.loaded(status, render),
  };
}

function steps({ steps, step: current, phase }) {
  const item = (share, index) => {
    const isReached = index <= current || phase === "PHASE_PROMOTED";
    const isCurrent = index === current && phase in COMMANDS;
    return h(
      "li",
      { class: isReached && "reached", "aria-current": isCurrent && "step" },
      `${amount(share)}%`,
    );
  };
  return h("ol.steps", { "aria-label": "Steps" }, steps.map(item));
}

function side({ version, share, calls, errors, median, p99 }, { stable, candidate }) {
  const role = version === stable ? "stable" : version === candidate && "candidate";
  const failures = Number(errors)
    ? h("span.bad", `${count(errors)} (${percent(errors / calls)})`)
    : "0";
  return ui.card(
    [version, role && ui.badge(role)],
    ui.facts({
      Share: percent(share),
      Calls: count(calls),
      Errors: Number(calls) ? failures : NONE,
      Median: duration(median),
      p99: duration(p99),
    }),
    ui.bar(share),
  );
}

/** Evidence multiplies, so it is on a log scale: none at 1, and all the way at its threshold. */
const progress = ({ value, threshold }) =>
  Math.min(1, Math.max(0, Math.log(value) / Math.log(threshold)));

/** The router's samples, between the start and the latest evidence, which fall between samples. */
function course({ id, evidence: now, history }, trail) {
  const seconds = ({ time }) => Date.parse(time) / 1000;
  const began = history.findLastIndex((it) => it.kind === "EVENT_KIND_ROLLOUT_STARTED");
  const ending = history.slice(began + 1).find((it) => ENDINGS.includes(it.kind));
  const samples = trail?.rollout_id === id ? trail.samples : [];
  const past = [history[began], ...samples]
    .filter(Boolean)
    .map((it) => ({ at: seconds(it), values: it.values ?? {} }));
  // The browser's clock may be behind the router's.
  const at = Math.max(ending ? seconds(ending) : Date.now() / 1000, past.at(-1)?.at ?? 0);
  return [...past, { at, values: Object.fromEntries(now.map((it) => [it.signal, it.value])) }];
}

function evidence(rollout, trail) {
  const { evidence: now } = rollout;
  const past = course(rollout, trail);
  const lines = now.map(({ signal, threshold }) => ({
    label: signal,
    values: past.map(({ values }) => progress({ value: values[signal] ?? 1, threshold })),
  }));
  return h(
    "div.columns",
    ui.card(
      "Evidence against the candidate",
      ui.table(now, {
        Signal: (it) => it.signal,
        "Evidence#": (it) =>
          it.value < 0.01 ? "< 0.01" : it.value > 1e6 ? "> 1,000,000" : amount(it.value),
        "Rolls back at#": (it) => amount(it.threshold),
        "Progress#": (it) => [percent(progress(it)), ui.bar(progress(it), "bad")],
      }),
    ),
    past.length > 1 &&
      chart(
        "Progress to a rollback",
        past.map((each) => each.at),
        lines,
        { format: percent, top: 1 },
      ),
  );
}

function shadowCard({ compared, differed, failed, skipped, fields }) {
  const differing = Object.entries(fields).sort((a, b) => b[1] - a[1]);
  return ui.card(
    "Copied calls",
    ui.facts({
      Compared: count(compared),
      Differed: count(differed),
      Failed: count(failed),
      Skipped: count(skipped),
    }),
    differing.length > 0 &&
      ui.table(differing, {
        Field: ([field]) => h("code", field),
        "Differs in#": ([, times]) => count(times),
      }),
  );
}
