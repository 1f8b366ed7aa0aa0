// Lines over time. The plot stretches to fit, so its labels are HTML beside it.

import { h, memo } from "../lib/dom.js";
import { clock, duration, NONE, percent, rate } from "../lib/format.js";
import { card } from "./widgets.js";

const SHORTEST_HISTORY = 12;

/**
 * Each line is `{label, values}`, with a value for each of `times`, or undefined for a gap.
 * The scale runs from 0 to `top`, which is by default a round number above the largest.
 */
export function chart(title, times, lines, { format, top }) {
  top ??= roundUp(Math.max(0, ...lines.flatMap((line) => line.values.filter(Number.isFinite))));
  const [from, to] = [times[0], times.at(-1)];
  const x = (index) => (to > from ? (100 * (times[index] - from)) / (to - from) : 100);
  const y = (value) => 100 - 100 * Math.min(1, value / top);
  const shown = (value) => (Number.isFinite(value) ? format(value) : NONE);

  function stroke({ values }, series) {
    const has = (index) => Number.isFinite(values[index]);
    const points = [...values.keys()].filter(has);
    const at = (index) => `${x(index)} ${y(values[index])}`;
    const line = points.map((index) => (has(index - 1) ? "L" : "M") + at(index));
    const dots = points
      .filter((index) => !has(index - 1) && !has(index + 1))
      .map((index) => `M${at(index)}h0`);
    return h(
      "g",
      { class: `series-${series}` },
      h("path", { d: line.join("") }),
      h("path.dots", { d: dots.join("") }),
    );
  }

  function hoverZone(time, index) {
    const left = index ? x(index - 1) : 0;
    const readings = lines.map(({ label, values }) => `${label}: ${shown(values[index])}`);
    return h(
      "rect",
      { x: left, width: x(index) - left, height: 100 },
      h("title", [clock(time), ...readings].join("\n")),
    );
  }

  const key = ({ label, values }, series) =>
    h(
      "span",
      { class: `series-${series}` },
      `${label} `,
      h("b", shown(values.findLast(Number.isFinite))),
    );
  return card(
    title,
    h(
      "div.chart",
      h("div.scale", h("span", format(top)), h("span", format(top / 2)), h("span", "0")),
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title },
        h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        lines.map(stroke),
        times.map(hoverZone),
      ),
      h("div.axis", h("span", clock(from)), h("span", clock(to))),
    ),
    h("div.legend", lines.map(key)),
  );
}

/** Rate, errors and latency. If several versions have had calls, each gets a line. */
export const trafficCharts = memo(({ history, versions }) => {
  const isUsed = (period) => period.calls > 0 || period.failed_attempts > 0;
  const skipped = Math.min(history.findIndex(isUsed), history.length - SHORTEST_HISTORY);
  if (!history.some(isUsed)) return h("p.quiet", "It has had no calls in the last 15 minutes.");

  const shown = (periods) => periods.slice(Math.max(0, skipped));
  const times = shown(history).map((period) => Date.parse(period.end_time) / 1000);
  const line = (label, periods, read) => ({ label, values: shown(periods).map(read) });
  const used = versions.filter((version) => version.history.some(isUsed));
  const whole = (read) => [line("all", history, read)];
  const apart = (read) => used.length > 1 && used.map((it) => line(it.name, it.history, read));
  const calls = (period) => period.calls / period.seconds;
  const errors = (period) => period.errors / period.calls;
  const attempts = (period) => period.failed_attempts / period.seconds;
  const quantile = (name) => (period) => period[`${name}_seconds`];
  const spread = ["p50", "p95", "p99"].map((name) => line(name, history, quantile(name)));
  const latencies = apart(quantile("p95"));
  return h(
    "div.charts",
    chart("Calls", times, apart(calls) || whole(calls), { format: rate }),
    chart("Errors", times, apart(errors) || whole(errors), { format: percent }),
    chart("Failed attempts", times, apart(attempts) || whole(attempts), { format: rate }),
    chart(latencies ? "Latency, p95" : "Latency", times, latencies || spread, { format: duration }),
  );
});

function roundUp(value) {
  if (!value) return 1;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value * 0.999);
}
