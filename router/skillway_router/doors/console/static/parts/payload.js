// Shows JSON of any size: its start, then more on request, and the whole of it only as a file.

import { h } from "../lib/dom.js";
import { count, indent } from "../lib/format.js";
import { Query } from "../lib/query.js";
import { button, problem } from "./widgets.js";

/** In characters. A browser takes seconds to lay out a few million. */
export const MOST_SHOWN = 50_000;
const FIRST_SHOWN = 2_000;

/** `fetchUpTo(chars)` gives the start of the text, or with no argument all of it. */
export function payload(title, { start, length, fetchUpTo }) {
  const more = new Query(() => fetchUpTo(MOST_SHOWN));
  const download = new Query(async () => save(`${title.toLowerCase()}.json`, await fetchUpTo()));

  return () => {
    const text = more.value ?? start;
    const isCut = [...text].length < length; // The router counts code points.
    return h(
      "div.payload",
      h("h3", title),
      h("pre", { tabindex: 0, role: "group", "aria-label": title }, indent(text), isCut && "…"),
      isCut &&
        h(
          "div.actions",
          h("span.quiet", `${count(text.length)} of ${count(length)} characters`),
          !more.value && button("Show more", () => more.run(), more),
          button("Download", () => download.run(), download),
        ),
      problem(more.error ?? download.error),
    );
  };
}

/** For text that is already here. */
export function wholePayload(title, text) {
  const length = text.length > FIRST_SHOWN ? text.length : 0;
  const fetchUpTo = async (chars) => text.slice(0, chars);
  return payload(title, { start: text.slice(0, FIRST_SHOWN), length, fetchUpTo });
}

function save(name, text) {
  const url = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
  URL.revokeObjectURL(url);
}
