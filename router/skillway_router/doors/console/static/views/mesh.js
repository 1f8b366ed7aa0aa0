// The whole mesh, with the services that deserve a look listed beside it.

import { h } from "../lib/dom.js";
import { count, duration, percent, plural, rate } from "../lib/format.js";
import { contractOf, figures, healthOf, listing, recent } from "../lib/mesh.js";
import { href, route, setParams } from "../lib/route.js";
import { graph } from "../parts/graph.js";
import * as ui from "../parts/widgets.js";

const MOST_RANKED = 5;

export function meshView() {
  return { title: "Mesh", feeds: [], render: () => ui.loaded(listing, render) };
}

function render({ services, unused, plugins }) {
  const { filter = "", focus } = route().params;
  const edges = edgesOf(services);
  const nodes = nodesOf(services, edges);
  const isWanted = ({ name, tags }) =>
    focus
      ? name === focus
      : [name, ...tags].join(" ").toLowerCase().includes(filter.trim().toLowerCase());
  const wanted = new Set(nodes.filter(isWanted).map((node) => node.name));
  const near = edges.filter(({ from, to }) => wanted.has(from) || wanted.has(to));
  const inSight = new Set([...wanted, ...near.flatMap(({ from, to }) => [from, to])]);
  const shown = nodes
    .filter(({ name }) => inSight.has(name))
    .map((node) => ({
      ...node,
      isMarked: Boolean(focus || filter) && wanted.has(node.name),
      href: node.name === focus ? href(`services/${focus}`) : href("mesh", { focus: node.name }),
    }));
  const focused = nodes.find((node) => node.name === focus);
  const oninput = ({ target }) => setParams({ filter: target.value, focus: "" });
  const inFlight = figures.value && `, ${plural(figures.value.runs_in_flight, "run")} in flight`;

  return [
    ui.heading(
      "Mesh",
      h("span.quiet", plural(services.length, "service"), inFlight),
      focus && ui.linkButton("Show all", href("mesh")),
      h("input", {
        type: "search",
        "aria-label": "Filter",
        placeholder: "Filter by name or tag",
        value: filter,
        oninput,
      }),
    ),
    h(
      "div.with-side",
      ui.card("", shown.length ? [graph(shown, near), legend()] : nothing(services)),
      h(
        "aside.stack",
        focused && summary(focused),
        attention(nodes, unused, plugins),
        ranking(nodes),
      ),
    ),
  ];
}

/** What is declared, with the traffic that it has carried. */
function edgesOf(services) {
  const seen = new Map(
    figures.value?.edges.map((edge) => [`${edge.caller} ${edge.service}`, edge]),
  );
  return services.flatMap(({ name: from, versions, fallback }) => {
    const uses = new Set(versions.flatMap((version) => version.contract.uses));
    return [...new Set([...uses, ...fallback])]
      .filter((to) => to !== from)
      .map((to) => ({
        calls: 0,
        errors: 0,
        ...seen.get(`${from} ${to}`),
        from,
        to,
        isFallback: !uses.has(to),
      }));
  });
}

function nodesOf(services, edges) {
  const nodes = new Map();
  const add = (name, health, { kind, tags = [], description } = {}) =>
    nodes.set(name, {
      name,
      health,
      tags,
      description,
      isAgent: kind === "KIND_AGENT",
      traffic: recent(name),
    });
  for (const service of services) add(service.name, healthOf(service), contractOf(service));
  for (const { from, to } of edges) {
    const reason = `${from} needs it, but it is not running, or not yours to see`;
    if (!nodes.has(to)) add(to, { state: "missing", reason });
  }
  return [...nodes.values()];
}

function nothing(services) {
  if (services.length) return ui.empty("No service fits", "Try another name or tag.");
  return ui.empty(
    "No service is running",
    "Or none that you may see. Start some with ",
    h("code", "skillway dev PATH"),
    ".",
  );
}

function summary({ name, description, health, traffic: { calls, errors, seconds, p95_seconds } }) {
  return ui.card(
    [name, ui.badge(health.state)],
    description && h("p.gist", description),
    ui.facts({
      Calls: calls && rate(calls / seconds),
      Errors: calls && percent(errors / calls),
      p95: calls && duration(p95_seconds),
    }),
    h(
      "div.actions",
      h("a.button.primary", { href: href(`services/${name}`) }, "Open"),
      ui.linkButton("Runs", href("runs", { service: name })),
    ),
  );
}

function attention(nodes, unused, plugins) {
  const entry = (key, title, reason) => h("li", { key }, title, h("div.quiet", reason));
  // An agent's trouble is often only that of a skill which it uses, so skills come first.
  const entries = [
    ...nodes
      .filter((node) => node.health.reason)
      .sort((a, b) => a.isAgent - b.isAgent)
      .map(({ name, health }) =>
        entry(name, h("div.row", ui.serviceLink(name), ui.badge(health.state)), health.reason),
      ),
    ...unused.map(({ address, reason }) => entry(address, address, reason)),
    ...plugins
      .filter((it) => it.problem)
      .map((it) => entry(`plugin ${it.name}`, `Plugin ${it.name}`, it.problem)),
  ];
  return ui.card(
    ["Needs attention", entries.length > 0 && h("span.quiet", count(entries.length))],
    entries.length ? h("ul.list", entries) : h("p.quiet", "Nothing."),
  );
}

function ranking(nodes) {
  const p95 = (node) => node.traffic.p95_seconds ?? 0;
  const slowest = nodes
    .filter((node) => !node.isAgent && p95(node))
    .sort((a, b) => p95(b) - p95(a));
  const entry = (node) =>
    h("li.row", { key: node.name }, ui.serviceLink(node.name), duration(p95(node)));
  return (
    slowest.length > 0 &&
    ui.card("Slowest skills, p95", h("ul.list", slowest.slice(0, MOST_RANKED).map(entry)))
  );
}

function legend() {
  return h(
    "p.quiet.caption",
    "Callers are on the left, and agents are rounded. ",
    "Each shows its rate, p95 and errors over the last minute. ",
    "A dashed line leads to a fallback.",
  );
}
