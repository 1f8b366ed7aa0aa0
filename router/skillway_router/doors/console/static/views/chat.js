// Talks to an agent. A chat lasts until the page is closed, whatever is looked at meanwhile.

import { afterDraw, h } from "../lib/dom.js";
import { clip } from "../lib/format.js";
import { contractOf, listing } from "../lib/mesh.js";
import { href } from "../lib/route.js";
import { fieldsOf } from "../lib/schema.js";
import { inputControls, readInput } from "../parts/form.js";
import { MOST_SHOWN } from "../parts/payload.js";
import { Turn } from "../parts/turn.js";
import * as ui from "../parts/widgets.js";

const CONVERSATION = "conversation";
const chats = new Map();

export function chatView(wanted) {
  function render({ services }) {
    const agents = services
      .filter((it) => it.may_call)
      .map(contractOf)
      .filter((it) => it.kind === "KIND_AGENT");
    const agent = agents.find((it) => it.name === wanted);
    return [
      ui.heading(
        agent ? ["Chat with ", ui.serviceLink(wanted)] : "Chat",
        null,
        agent && [
          ui.linkButton("Agents", href("chat")),
          ui.button("New chat", () => forget(wanted)),
        ],
      ),
      wanted && !agent && ui.note("warn", `No agent called ${wanted} is there for you to call.`),
      agent ? conversation(agent) : chooser(agents),
    ];
  }
  return { title: "Chat", feeds: [], render: () => ui.loaded(listing, render) };
}

function chooser(agents) {
  if (!agents.length) {
    return ui.empty(
      "No agent that you may call is running",
      h("code", "skillway init"),
      " starts a project that has one.",
    );
  }
  const tile = ({ name, description }) =>
    h(
      "a.card.tile",
      { key: name, href: href(`chat/${name}`) },
      h("strong", name),
      h("span.quiet", clip(description, 140)),
    );
  return h("div.tiles", agents.map(tile));
}

function forget(name) {
  chats.get(name)?.turns.at(-1)?.turn.stop();
  chats.delete(name);
}

function conversation(agent) {
  if (!chats.has(agent.name)) {
    chats.set(agent.name, {
      id: crypto.getRandomValues(new BigUint64Array(1))[0].toString(16),
      turns: [],
    });
  }
  const { id, turns } = chats.get(agent.name);
  const all = fieldsOf(agent.input_schema_json);
  const fields = all.filter((field) => field.name !== CONVERSATION);
  const given = fields.length < all.length ? { [CONVERSATION]: id } : {};
  const line = textField(fields);
  const current = turns.at(-1)?.turn;

  function onsubmit({ target: form }) {
    if (current?.busy) return;
    const input = readInput(form, line ? [line] : fields, given);
    const said = line ? JSON.parse(input)[line.name] : input;
    turns.push({ said, turn: new Turn(agent, input, { params: { sticky_key: id }, prose: true }) });
    if (line) form.reset();
    afterDraw(() => document.querySelector(".transcript").scrollTo(0, 0));
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  }

  const exchange = ({ said, turn }) => [h("div.said", clip(said, MOST_SHOWN)), turn.render()];
  const memory = given[CONVERSATION] ? "" : " It keeps no conversation, so each turn stands alone.";
  return h(
    "section.card.chat",
    h(
      "div.transcript",
      { tabindex: 0, role: "log", "aria-label": "Conversation" },
      h(
        "div",
        turns.length ? turns.map(exchange) : ui.empty(agent.name, agent.description, memory),
      ),
    ),
    h(
      "form",
      { class: line ? "row" : "stack", onsubmit },
      line
        ? h("textarea", {
            name: `input.${line.name}`,
            "aria-label": "Message",
            placeholder: `Enter sends the ${line.name}`,
            required: true,
            rows: 1,
            onkeydown,
          })
        : inputControls(fields),
      h(
        "div.actions",
        current?.busy && ui.button("Stop", () => current.stop()),
        ui.button("Send", null, { tone: "primary", busy: current?.busy }),
      ),
    ),
  );
}

/** The field that a typed line fills: the one that is required, or else `message`. */
function textField(fields) {
  const [first, ...others] =
    [
      fields.filter((field) => field.required),
      fields.filter((field) => field.name === "message"),
      fields,
    ].find((some) => some.length) ?? [];
  return !others.length && first?.type === "string" && !first.choices ? first : null;
}
