// One service: its traffic, versions and contract, and a form to call it.

import { rpc } from "../lib/api.js";
import { h } from "../lib/dom.js";
import {
  amount,
  clip,
  count,
  duration,
  indent,
  NONE,
  percent,
  rate,
  words,
} from "../lib/format.js";
import { healthOf, historyOf, recent, stableOf, trafficOf } from "../lib/mesh.js";
import { Query } from "../lib/query.js";
import { href, route, setParams } from "../lib/route.js";
import { fieldsOf } from "../lib/schema.js";
import { trafficCharts } from "../parts/chart.js";
import { inputControls, readInput } from "../parts/form.js";
import { MOST_SHOWN } from "../parts/payload.js";
import { Turn } from "../parts/turn.js";
import * as ui from "../parts/widgets.js";

export function serviceView(name) {
  const status = new Query(() => rpc("Directory/DescribeService", { name }), 4);
  const history = historyOf(name);
  let turn;

  function tryIt({ versions, may_call }, { contract, total_effects }) {
    if (contract.kind === "KIND_PASS_THROUGH")
      return h("p.quiet", "It takes only its own gRPC calls.");
    if (!may_call) return h("p.quiet", "This takes the scope ", h("code", `call:${name}`), ".");
    const { version = "" } = route().params;
    const fields = fieldsOf(contract.input_schema_json);
    const onsubmit = ({ target }) => {
      if (!turn?.busy)
        turn = new Turn(contract, readInput(target, fields), { params: { version } });
    };
    const onchange = ({ target }) => setParams({ version: target.value });
    const pins = versions.map(({ contract }) => [
      contract.version,
      `Pinned to ${contract.version}`,
    ]);
    return [
      h(
        "form.stack",
        { onsubmit },
        inputControls(fields),
        h(
          "div.actions",
          ui.button("Call", null, { tone: "primary", busy: turn?.busy }),
          turn?.busy && ui.button("Stop", () => turn.stop()),
          pins.length > 1 &&
            ui.select({ "aria-label": "Version", value: version, onchange }, [
              ["", "Any version"],
              ...pins,
            ]),
          total_effects !== "EFFECTS_READ_ONLY" &&
            h("span.warn", "The call is real, and can change things."),
        ),
      ),
      turn?.render(),
    ];
  }

  function render(service) {
    const pinned = service.versions.find((it) => it.contract.version === route().params.version);
    const version = pinned ?? stableOf(service);
    const { kind, description } = version.contract;
    const { state, reason } = healthOf(service);
    return [
      ui.heading(
        name,
        [ui.badge(state), reason && h("span.quiet", reason)],
        ui.linkButton("In the mesh", href("mesh", { focus: name })),
        ui.linkButton("Runs", href("runs", { service: name })),
        ui.linkButton("Rollout", href(`rollouts/${name}`)),
        kind === "KIND_AGENT" && ui.linkButton("Chat", href(`chat/${name}`)),
      ),
      description && h("p.prose", description),
      ui.loaded(history, trafficCharts),
      h(
        "div.columns",
        ui.card("Versions", versionTable(service)),
        ui.card("Instances", instanceTable(service)),
      ),
      h(
        "div.columns",
        contractCard(service, version),
        ui.card("Try a call", tryIt(service, version)),
      ),
    ];
  }

  return { title: name, feeds: [status, history], render: () => ui.loaded(status, render) };
}

function versionTable({ name, versions }) {
  const figure =
    (show) =>
    ({ contract }) => {
      const period = recent(name, contract.version);
      return period.calls ? show(period) : NONE;
    };
  return ui.table(versions, {
    Version: (it) => [
      h("div.row", it.contract.version, it.stable && ui.badge("stable")),
      it.notes.map((text) => h("div.quiet", text)),
    ],
    "Share#": (it) => percent(it.share),
    "Calls#": figure((it) => rate(it.calls / it.seconds)),
    "Errors#": figure((it) => percent(it.errors / it.calls)),
    "p95#": figure((it) => duration(it.p95_seconds)),
  });
}

function instanceTable({ name, versions }) {
  const rows = versions.flatMap(({ contract, instances }) =>
    instances.map((it) => ({ ...it, version: contract.version })),
  );
  const metrics = ({ report }) =>
    Object.entries(report?.metrics ?? {})
      .sort()
      .map(([key, value]) => h("div.quiet", `${key}: ${amount(value)}`));
  const queued = trafficOf(name)?.queued;
  if (!rows.length) return h("p.quiet", "None is ready.");
  return [
    ui.table(rows, {
      Address: (it) => [it.address, metrics(it)],
      Version: (it) => it.version,
      State: (it) => ui.badge(it.state),
      Breaker: (it) =>
        ({ INSTANCE_STATE_READY: "closed", INSTANCE_STATE_RESTING: "open" })[it.state] ?? NONE,
      "In flight#": (it) => count(it.in_flight),
    }),
    queued > 0 && h("p.warn", `Calls that wait for room: ${count(queued)}`),
  ];
}

function contractCard({ fallback }, { contract, total_effects }) {
  const links = (names) => names.length && h("div.links", names.map(ui.serviceLink));
  return ui.card(
    ["Contract", h("span.quiet", contract.version)],
    ui.facts({
      Kind: contract.kind === "KIND_UNSPECIFIED" ? "skill" : words(contract.kind),
      Effects: words(total_effects),
      Timeout: contract.timeout && duration(contract.timeout),
      "At once": contract.max_concurrency && count(contract.max_concurrency),
      Tags: contract.tags.join(", "),
      Uses: links(contract.uses),
      "Falls back to": links(fallback),
    }),
    schemaTable("Input", contract.input_schema_json),
    schemaTable("Output", contract.output_schema_json),
  );
}

function schemaTable(title, schemaJson) {
  const fields = fieldsOf(schemaJson);
  if (!fields.length) return h("p.quiet", `${title}: no named fields.`);
  return [
    ui.table(fields, {
      [title]: (it) => [h("code", it.name), it.description && h("div.quiet", it.description)],
      "Type#": (it) => `${it.type}${it.required ? "" : ", optional"}`,
    }),
    h(
      "details",
      h("summary", "JSON Schema"),
      h("pre", { tabindex: 0 }, clip(indent(schemaJson), MOST_SHOWN)),
    ),
  ];
}
