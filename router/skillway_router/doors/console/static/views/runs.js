// Finds runs, and picks two to compare.

import { rpc } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, count, duration, NONE } from "../lib/format.js";
import { serviceNames } from "../lib/mesh.js";
import { Query } from "../lib/query.js";
import { href, route, setParams } from "../lib/route.js";
import * as ui from "../parts/widgets.js";

const PAGE = 50;
const STATUSES = ["failed", "succeeded", "running", "stopped", "cancelled", "lost"];
const AGES = [
  ["", "Any time"],
  ["900", "15 minutes"],
  ["3600", "An hour"],
  ["86400", "A day"],
];

export function runsView() {
  const page = new Query(() => search(route().params), 3);
  let picked = [route().params.with].filter(Boolean);

  function onsubmit({ currentTarget: form }) {
    setParams({ ...Object.fromEntries(new FormData(form)), before: "" });
    page.run();
  }

  function filters({ words, service, status, within, user }) {
    const any = (text, values) => [["", text], ...values.map((value) => [value, value])];
    const choice = (name, value, options) =>
      ui.select({ name, value, onchange: ({ target }) => target.form.requestSubmit() }, options);
    const names = new Set([...serviceNames(), ...(service ? [service] : [])]);
    return h(
      "form.filters",
      { role: "search", onsubmit },
      ui.field("Words or id", h("input", { type: "search", name: "words", value: words })),
      ui.field("Calls the service", choice("service", service, any("Any", [...names]))),
      ui.field("Status", choice("status", status, any("Any", STATUSES))),
      ui.field("Within", choice("within", within, AGES)),
      ui.field("User", h("input", { name: "user", value: user, size: 10 })),
      ui.button("Search"),
    );
  }

  function checkbox({ run_id }) {
    const checked = picked.includes(run_id);
    const onchange = () => {
      picked = checked ? picked.filter((id) => id !== run_id) : [...picked.slice(-1), run_id];
    };
    const label = `Compare ${run_id.slice(0, 8)}`;
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  }

  function results({ runs, lost_records }) {
    const { params } = route();
    const took = (run) => (run.ended_at ? run.ended_at - run.started_at : 0);
    const longest = Math.max(...runs.map(took));
    const columns = {
      Run: (it) => h("div.row", checkbox(it), ui.runLink(it.run_id)),
      Status: (it) => ui.badge(it.status),
      Service: (it) => it.service,
      Started: (it) => h("time", clock(it.started_at)),
      "Took#": (it) => [duration(took(it)), ui.bar(took(it) / longest)],
      "Calls#": (it) => (it.calls ? count(it.calls) : NONE),
      "Tokens#": (it) => (Number(it.tokens) ? count(it.tokens) : NONE),
      ...(runs.some((run) => run.user) && { User: (it) => it.user }),
      About: (it) => h("div.gist", it.message || it.gist),
    };
    const turnTo = (text, before) =>
      ui.linkButton(text, href("runs", { ...params, with: picked[0], before }));
    return [
      Number(lost_records) > 0 &&
        ui.note("warn", `This router could not store ${count(lost_records)} records.`),
      runs.length
        ? ui.card(
            "",
            ui.table(runs, columns, (it) => it.run_id),
          )
        : ui.empty(
            "No recorded run fits",
            "Agents' runs are recorded, and a skill's if its route has ",
            h("code", "record: true"),
            ".",
          ),
      h(
        "div.actions",
        params.before && turnTo("Newest"),
        runs.length === PAGE && turnTo("Older", runs.at(-1).started_at),
      ),
    ];
  }

  function comparison() {
    const [before, after] = picked;
    if (after)
      return h("a.button.primary", { href: href("compare", { before, after }) }, "Compare");
    return h(
      "span.quiet",
      before
        ? ["Tick a run to compare with ", ui.runLink(before)]
        : "Tick two runs to compare them",
    );
  }

  return {
    title: "Runs",
    feeds: [page],
    render: () => [
      ui.heading("Runs", null, comparison()),
      filters(route().params),
      ui.loaded(page, results),
    ],
  };
}

async function search({ words = "", service, status, within, user, before }) {
  const page = await rpc("Runs/ListRuns", {
    keywords: words,
    service,
    user,
    before,
    status: status && `RUN_STATUS_${status.toUpperCase()}`,
    since: within && Date.now() / 1000 - within,
    limit: PAGE,
  });
  if (!page.runs.length && /^[0-9a-f]{6,32}$/.test(words.trim())) {
    const request = { run_id: words.trim(), call_key: "root", max_chars: 0 };
    const run = await rpc("Runs/GetRun", request).catch(() => null);
    if (run) page.runs.push(run.summary);
  }
  return page;
}
