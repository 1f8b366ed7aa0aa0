// The address is `#/view/name?parameters`, so whatever is on show can be linked to.

import { redraw } from "./dom.js";

export function route() {
  const [, path, query] = /^#?\/?([^?]*)(.*)$/s.exec(location.hash);
  const [section, name = ""] = path.split("/");
  const params = Object.fromEntries(new URLSearchParams(query));
  return { path, section: section || "mesh", name, params };
}

export function href(path, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return `#/${path}${query && `?${query}`}`;
}

/** Changes the address in place: the view stays, and Back skips the change. */
export function setParams(changes) {
  const { path, params } = route();
  history.replaceState(null, "", href(path, { ...params, ...changes }));
  redraw();
}
