// Every service that has had a rollout.

import { rpc } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Query } from "../lib/query.js";
import { href } from "../lib/route.js";
import * as ui from "../parts/widgets.js";

export function rolloutsView() {
  const rollouts = new Query(
    async () => (await rpc("Admin/GetRollouts")).rollouts.filter((it) => it.id),
    3,
  );
  return {
    title: "Rollouts",
    feeds: [rollouts],
    render: () => [ui.heading("Rollouts"), ui.loaded(rollouts, render)],
  };
}

function render(rollouts) {
  if (!rollouts.length) return noRollout("NAME");
  const columns = {
    Service: (it) => h("a", { href: href(`rollouts/${it.name}`) }, it.name),
    Candidate: (it) => it.candidate,
    Phase: (it) => ui.badge(it.phase),
    Verdict: (it) => h("div.prose", it.verdict),
  };
  return ui.card(
    "",
    ui.table(rollouts, columns, (it) => it.name),
  );
}

export function noRollout(name) {
  const command = h("code", `skillway rollout start ${name} VERSION`);
  return ui.empty(
    "There has been no rollout",
    "Run a new version beside the old, then ",
    command,
    ".",
  );
}
