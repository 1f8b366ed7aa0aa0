// One call from the console, shown as it goes: its events, then its answer or its error.

import { invoke } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { clip, duration, usage } from "../lib/format.js";
import { href } from "../lib/route.js";
import { MOST_SHOWN, wholePayload } from "./payload.js";
import { note, problem } from "./widgets.js";

const MOST_STEPS = 200;
const LONGEST_ASIDE = 200;

export class Turn {
  busy = true;
  #abort = new AbortController();
  #steps = [];
  #serial = 0;
  #reply;
  #output;
  #error;

  /** `prose` shows an answer that is only text as text. Agents' runs are on record to link to. */
  constructor({ name, kind }, inputJson, { params, prose = false }) {
    this.isRecorded = kind === "KIND_AGENT";
    const onEvent = (event) => this.#hear(event);
    invoke(name, inputJson, { params, onEvent, signal: this.#abort.signal })
      .then((reply) => this.#conclude(reply, prose))
      .catch((error) => (this.#error = error))
      .finally(() => {
        this.busy = false;
        redraw();
      });
  }

  /** Hanging up cancels the run. */
  stop() {
    this.#abort.abort();
  }

  render() {
    const [reply, error] = [this.#reply, this.#error];
    const runId = (reply ?? error)?.run_id;
    const facts = reply && [
      `${reply.served_by} ${reply.version}`,
      duration(reply.elapsed_seconds),
      ...(reply.usage ? [usage(reply.usage)] : []),
    ];
    return h(
      "div.turn",
      { "aria-live": "polite", "aria-busy": this.busy },
      this.#steps.map(({ key, kind, text }) => h("div.step", { key, class: kind }, text)),
      this.busy && h("p.loading", "Working…"),
      this.#output?.(),
      error?.name === "AbortError" ? note("", "Stopped.") : problem(error),
      h(
        "p.byline",
        facts?.map((fact) => h("span", fact)),
        this.isRecorded && runId && h("a", { href: href(`runs/${runId}`) }, "See the run"),
      ),
    );
  }

  #hear({ kind, data }) {
    const last = this.#steps.at(-1);
    if (typeof data !== "string" || (kind !== "text" && kind !== "reasoning")) {
      this.#add(data?.ok === false ? "aside failed" : "aside", aside(kind, data));
    } else if (last?.kind === kind) last.text = clip(last.text + data, MOST_SHOWN);
    else this.#add(kind, data.trimStart());
    redraw();
  }

  #add(kind, text) {
    this.#steps.push({ key: this.#serial++, kind, text: clip(text, MOST_SHOWN) });
    if (this.#steps.length > MOST_STEPS) this.#steps.shift();
  }

  #conclude(reply, prose) {
    this.#reply = reply;
    const output =
      prose && reply.output_json.length < MOST_SHOWN ? JSON.parse(reply.output_json) : {};
    const { answer, result, unfinished, reason, ...rest } = output;
    if (typeof (answer ?? result) !== "string" || Object.keys(rest).length) {
      this.#output = wholePayload("Output", reply.output_json);
      return;
    }
    // What was streamed last is a draft of the answer.
    if (this.#steps.at(-1)?.kind === "text") this.#steps.pop();
    this.#add("text", answer ?? result);
    if (unfinished) this.#add("aside failed", `Unfinished: ${reason}`);
  }
}

function aside(kind, data) {
  const brief = (value) =>
    clip(typeof value === "string" ? value : JSON.stringify(value ?? null), LONGEST_ASIDE);
  if (kind === "tool_call") return `→ ${brief(data?.name)} ${brief(data?.arguments)}`;
  if (kind === "tool_result") return `← ${brief(data?.name)} ${brief(data?.content)}`;
  return `${brief(kind)}: ${brief(data)}`;
}
