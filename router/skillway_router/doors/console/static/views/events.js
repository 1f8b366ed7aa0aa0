// What has happened in the mesh lately.

import { h } from "../lib/dom.js";
import { feed } from "../lib/events.js";
import { count, words } from "../lib/format.js";
import { route, setParams } from "../lib/route.js";
import * as ui from "../parts/widgets.js";

export function eventsView() {
  /** What was on show when the list was held, so that it can be read while events pour in. */
  let held = null;

  function render() {
    const { filter = "" } = route().params;
    const fits = ({ kind, service, message }) =>
      `${words(kind)} ${service} ${message}`.toLowerCase().includes(filter.toLowerCase());
    const events = (held ?? feed.events).filter(fits);
    const oninput = ({ target }) => setParams({ filter: target.value });
    return [
      ui.heading(
        "Events",
        feed.isLive && !held && h("span.badge.good", "live"),
        h("input", {
          type: "search",
          "aria-label": "Filter",
          placeholder: "Filter",
          value: filter,
          oninput,
        }),
        ui.button(held ? "Follow" : "Hold", () => (held = held ? null : [...feed.events])),
      ),
      ui.problem(feed.error),
      feed.missed > 0 &&
        ui.note("warn", `${count(feed.missed)} events came too fast, and were dropped.`),
      events.length
        ? ui.card("", ui.eventTable(events))
        : !feed.error &&
          ui.empty(
            filter ? "No event fits" : "Nothing has happened yet",
            "The router remembers its latest events, until it stops.",
          ),
    ];
  }
  return { title: "Events", feeds: [], render };
}
