// One recorded call: who served it, what it tried first, and what went in and came out.

import { rpc } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, usage } from "../lib/format.js";
import { payload } from "./payload.js";
import { badge, facts, note, problem, serviceLink, table } from "./widgets.js";

/** Holds what more of its payloads has been fetched, so make it once for each state of a call. */
export function callDetail(run_id, record) {
  const side = (title, name) =>
    Number(record[`${name}_chars`]) > 0 &&
    payload(title, {
      start: record[`${name}_json`],
      length: Number(record[`${name}_chars`]),
      async fetchUpTo(max_chars) {
        const { calls } = await rpc("Runs/GetRun", { run_id, call_key: record.key, max_chars });
        return calls[0][`${name}_json`];
      },
    });
  const payloads = [side("Input", "input"), side("Output", "output")];

  return ({ call, name, start, end, critical, own }) => {
    const isSettled = call.failure || call.state === "CALL_STATE_SUCCEEDED";
    const isItsError = call.failure && call.failed_attempts.length === 1;
    return h(
      "section.card",
      { key: call.key, "aria-label": "Selected call" },
      h("h2", serviceLink(name), h("span.quiet", call.version), badge(call.state)),
      facts({
        "Fallback for": name !== call.target && serviceLink(call.target),
        Began: start > 0 && `+${duration(start)}`,
        Took: duration(end - start),
        "Held up the run": critical && duration(own),
        Instance: call.instance || call.failed_attempts.at(-1)?.instance,
        Spent: call.usage && usage(call.usage),
        "Settled by": call.settled_by,
      }),
      problem(call.failure),
      call.acted && !isSettled && note("warn", "It has side effects, and its outcome is unknown."),
      call.withheld && note("", "Its payloads were not kept, for their size or by a route."),
      call.failed_attempts.length > 0 && !isItsError && attempts(call.failed_attempts),
      payloads.map((show) => show && show()),
    );
  };
}

function attempts(failed) {
  return [
    h("h3", "Failed attempts"),
    table(failed, {
      On: (it) => [`${it.service} ${it.version}`, h("div.quiet", it.instance)],
      "Took#": (it) => duration(it.elapsed_seconds),
      Error: (it) => h("div.prose", h("code", it.reason), " ", it.message),
    }),
  ];
}
