// Follows the mesh's events, which also say when the list of services is worth fetching again.

import { rpcStream } from "./api.js";
import { listing } from "./mesh.js";

const MOST_KEPT = 300;
const ABOUT_ONE_CALL = ["EVENT_KIND_FALLBACK", "EVENT_KIND_TIMEOUT"];
const RETRY_MS = 3000;

/** `events` has the newest first. */
export const feed = { events: [], missed: 0, isLive: false, error: undefined };
let connection = null;
let retryAt = 0;
let serial = 0;

/** Opens the stream if it is time to, and says whether it did. */
export function connect() {
  if (connection || performance.now() < retryAt) return false;
  connection = new AbortController();
  follow(connection.signal);
  return true;
}

export function disconnect() {
  connection?.abort();
}

async function follow(signal) {
  try {
    for await (const event of rpcStream("Admin/WatchEvents", { recent: true }, signal)) hear(event);
  } catch (error) {
    if (!signal.aborted) feed.error = error;
  }
  retryAt = feed.error?.status === 403 ? Infinity : performance.now() + RETRY_MS;
  feed.isLive = false;
  connection = null;
}

function hear(event) {
  if (!ABOUT_ONE_CALL.includes(event.kind)) listing.due = Math.min(listing.due, performance.now());
  if (event.kind === "EVENT_KIND_WATCHING") {
    // The router's recent events follow, and would repeat those of the last connection.
    Object.assign(feed, { events: [], missed: 0, isLive: true, error: undefined });
    return;
  }
  feed.missed += Number(event.missed);
  feed.events.unshift({ ...event, serial: serial++ });
  feed.events.splice(MOST_KEPT);
}
