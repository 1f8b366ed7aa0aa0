// The small pieces that every view is made of.

import { h } from "../lib/dom.js";
import { clock, words } from "../lib/format.js";
import { href } from "../lib/route.js";

const TONES = {
  good: ["healthy", "ready", "succeeded", "promoted", "same", "instance up", "breaker closed"],
  warn: [
    "degraded",
    "resting",
    "paused",
    "stopped",
    "changed",
    "diverged",
    "awaiting promotion",
    "fallback",
    "timeout",
    "rollout held",
    "disabled",
  ],
  bad: [
    "down",
    "missing",
    "unresponsive",
    "failed",
    "lost",
    "rolled back",
    "instance down",
    "breaker opened",
    "store down",
  ],
  busy: ["running", "shadowing"],
};

/** Takes a state in words, or as one of the protos' enums. */
export function badge(state) {
  const text = words(state);
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(text));
  return h("span.badge", { class: tone }, text);
}

export const serviceLink = (name) => h("a", { href: href(`services/${name}`) }, name);
export const runLink = (id) => h("a.id", { href: href(`runs/${id}`) }, id.slice(0, 8));
export const linkButton = (text, target) => h("a.button", { href: target }, text);
export const field = (label, control) => h("label.field", h("span", label), control);
export const card = (title, ...body) => h("section.card", title && h("h2", title), body);
export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));
export const note = (tone, ...body) => h("div.note", { class: tone }, body);

/** While `busy` it is only marked as disabled, since a disabled button would lose the focus. */
export function button(text, onclick, { tone, busy = false } = {}) {
  const type = onclick ? "button" : "submit";
  return h(
    "button",
    { type, class: tone, "aria-disabled": busy, onclick: busy ? null : onclick },
    text,
  );
}

export function heading(title, marks, ...actions) {
  return h("div.heading", h("h1", title), marks, h("div.actions", actions));
}

/** Each option is `[value, text]`. */
export function select(props, options) {
  const option = ([value, text]) => h("option", { key: value, value }, text);
  return h("select", props, options.map(option));
}

/** A definition list of those entries that have a value. */
export function facts(entries) {
  const pair = ([term, value]) => value && h("div", h("dt", term), h("dd", value));
  return h("dl.facts", Object.entries(entries).map(pair));
}

/** `columns` maps each title to what a row shows there. A title that ends in # is a figure's. */
export function table(rows, columns, key = () => undefined) {
  const cells = (tag, content) =>
    Object.entries(columns).map(([title, show]) =>
      h(tag, { class: title.endsWith("#") && "figure" }, content(title.replace("#", ""), show)),
    );
  const line = (row) =>
    h(
      "tr",
      { key: key(row) },
      cells("td", (_, show) => show(row)),
    );
  const head = h(
    "tr",
    cells("th", (title) => title),
  );
  return h("div.scroll", h("table", h("thead", head), h("tbody", rows.map(line))));
}

/** A part of a whole, from 0 to 1. */
export function bar(part, tone) {
  const width = `${100 * Math.max(0, Math.min(1, part || 0))}%`;
  return h("svg.bar", { class: tone, "aria-hidden": true }, h("rect", { width, height: "100%" }));
}

export function problem(error) {
  if (!error) return null;
  return h(
    "div.note.bad",
    { role: "alert" },
    error.reason && h("code", error.reason),
    " ",
    error.message,
  );
}

/** Shows a query's value once it has one. When it fails, the last value stays under the error. */
export function loaded({ value, error }, show) {
  const isShownAbove = value && error?.reason === "UNREACHABLE";
  return [
    !isShownAbove && problem(error),
    value ? show(value) : !error && h("p.loading", "Loading…"),
  ];
}

export function differences(rows) {
  const value = (json) => (json ? h("code", json) : h("span.quiet", "none"));
  return table(rows, {
    Call: (it) => it.call,
    Field: (it) => h("code", it.field),
    Before: (it) => h("del", value(it.before)),
    After: (it) => h("ins", value(it.after)),
  });
}

export function eventTable(events) {
  const columns = {
    Time: (it) => h("time", clock(it.time)),
    Event: (it) => badge(it.kind),
    Service: (it) => it.service && serviceLink(it.service),
    Message: (it) =>
      h("div.prose", it.message, it.user && ` (${it.user})`, " ", it.run_id && runLink(it.run_id)),
  };
  return table(events, columns, (it) => it.serial);
}
