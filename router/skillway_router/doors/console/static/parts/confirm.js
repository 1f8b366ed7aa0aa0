// Asks before something that is hard to undo.

import { afterDraw, h } from "../lib/dom.js";
import { button } from "./widgets.js";

let asked = {};

/** Does `action` only if the answer is the button that says `verb`. */
export function confirmThen({ question, consequence, verb }, action) {
  asked = { question, consequence, verb, action };
  afterDraw(() => dialog().showModal());
}

export function confirmation() {
  const { question, consequence, verb, action } = asked;
  const answer = (choice) => () => {
    dialog().close();
    choice?.();
  };
  return h(
    "dialog",
    { "aria-labelledby": "question" },
    h("h2", { id: "question" }, question),
    h("p", consequence),
    h(
      "div.actions",
      button("Leave it", answer()),
      button(verb, answer(action), { tone: "danger" }),
    ),
  );
}

const dialog = () => document.querySelector("dialog");
