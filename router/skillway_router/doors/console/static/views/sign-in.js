// Asks for a token, in place of any view, once the router has refused a request for want of one.

import { session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as ui from "../parts/widgets.js";

export function signIn() {
  const onsubmit = ({ target }) =>
    session.restart(target.token.value.trim().replace(/^Bearer /i, ""));
  // A header can hold only such characters.
  const token = { name: "token", type: "password", pattern: "[ -~]+", autocomplete: "off" };
  return h(
    "form.card.stack.sign-in",
    { onsubmit },
    h("h1", "This mesh needs a token"),
    session.token && ui.problem(session.refusal),
    h("p", "This signs one that may see, steer and call everything:"),
    h("pre", 'skillway token "$USER" --scope admin --scope "call:*"'),
    ui.field("Token", h("input", { ...token, required: true, autofocus: true })),
    h(
      "div.actions",
      ui.button("Sign in", null, { tone: "primary" }),
      h("span.quiet", "It is kept only for this tab."),
    ),
  );
}
