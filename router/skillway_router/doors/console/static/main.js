// The frame around every view, and the clock that keeps the one on show fresh.
//
// A view is a function that holds its own state, and returns `{title, feeds, render}`.

import { session } from "./lib/api.js";
import { afterDraw, h, mount, redraw } from "./lib/dom.js";
import { connect, disconnect } from "./lib/events.js";
import { clock } from "./lib/format.js";
import { figures, listing } from "./lib/mesh.js";
import { pollOne } from "./lib/query.js";
import { href, route } from "./lib/route.js";
import { confirmation } from "./parts/confirm.js";
import * as ui from "./parts/widgets.js";
import { chatView } from "./views/chat.js";
import { compareView } from "./views/compare.js";
import { eventsView } from "./views/events.js";
import { meshView } from "./views/mesh.js";
import { rolloutView } from "./views/rollout.js";
import { rolloutsView } from "./views/rollouts.js";
import { runView } from "./views/run.js";
import { runsView } from "./views/runs.js";
import { serviceView } from "./views/service.js";
import { signIn } from "./views/sign-in.js";

const TICK_MS = 1000;
const TABS = ["Mesh", "Runs", "Rollouts", "Chat", "Events"];
const TAB_OF = { services: "mesh", compare: "runs" };
const VIEWS = new Map([
  ["mesh", meshView],
  ["services", serviceView],
  ["runs", (id) => (id ? runView(id) : runsView())],
  ["compare", compareView],
  ["rollouts", (name) => (name ? rolloutView(name) : rolloutsView())],
  ["chat", chatView],
  ["events", eventsView],
]);

let view;

function open() {
  const { section, name, path } = route();
  if (view && path !== view.path) afterDraw(focusMain);
  view = { path, ...(VIEWS.get(section) ?? meshView)(name) };
  document.title = `${view.title} · Skillway`;
  document.querySelector("dialog")?.close();
  view.feeds.forEach((feed) => feed.run());
  redraw();
}

function focusMain() {
  document.querySelector("main").focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** Makes one request at most. */
function tick() {
  if (document.hidden || session.refusal) return disconnect();
  // A token that may not read the figures will be no more welcome next time.
  const feeds = [listing, figures, ...view.feeds].filter((feed) => feed.error?.status !== 403);
  if (!connect()) pollOne(feeds);
  redraw();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input, textarea, select, dialog")) return;
  const tab = TABS[event.key - 1];
  if (tab) location.hash = href(tab.toLowerCase());
  else if (event.key === "/") document.querySelector("input[type=search]")?.focus();
  else return;
  event.preventDefault();
}

function header() {
  const { section } = route();
  const tab = (title, index) => {
    const isCurrent = title.toLowerCase() === (TAB_OF[section] ?? section);
    return h(
      "a",
      {
        href: href(title.toLowerCase()),
        "aria-current": isCurrent && "page",
        "aria-keyshortcuts": index + 1,
      },
      title,
    );
  };
  return h(
    "header",
    ui.button("Skip to the content", focusMain, { tone: "skip" }),
    h("span.brand", h("img", { src: "console/icon.svg", alt: "" }), "Skillway"),
    h("nav", TABS.map(tab)),
    h("div.actions", source(), session.token && ui.button("Sign out", () => session.restart(null))),
  );
}

/** Each router counts only its own calls, and a load balancer may move the console to another. */
function source() {
  if (figures.error?.status === 403) return h("span.quiet", "Figures take the scope runs:read");
  if (!figures.value) return null;
  const { host_name, address, start_time, shares_store } = figures.value.router;
  const title = `It has counted since ${clock(start_time)}.`;
  return h(
    "span.quiet.source",
    { title },
    `Figures from the router on ${host_name}:${address.split(":").at(-1)}`,
    shares_store && ", and none from its peers",
  );
}

function page() {
  const isCutOff = [figures, listing].some(
    (feed) => feed.value && feed.error?.reason === "UNREACHABLE",
  );
  return [
    header(),
    h(
      "div",
      { role: "alert" },
      isCutOff &&
        h("div.banner", "The router does not answer, so this may be out of date. Trying again…"),
    ),
    h("main", { key: view.path, tabindex: -1 }, session.refusal ? signIn() : view.render()),
    confirmation(),
  ];
}

open();
mount(document.querySelector("#app"), page);
listing.run();
figures.run();
connect();
setInterval(tick, TICK_MS);
addEventListener("hashchange", open);
addEventListener("keydown", onKey);
