// What several views need to know of the mesh: its services, their traffic and their health.

import { rpc } from "./api.js";
import { percent, plural } from "./format.js";
import { Query } from "./query.js";

/** Of a service's calls. With fewer faults than this, it still counts as healthy. */
const TOLERANCE = 0.01;
const UNKNOWN = { calls: 0, errors: 0, faults: 0, failed_attempts: 0, seconds: 0 };

/** It carries every schema, so it is fetched seldom, or when an event says that it has changed. */
export const listing = new Query(() => rpc("Directory/ListServices"), 20);
export const figures = new Query(() => rpc("Figures/GetFigures"), 2);

/** Gives the figures of one service, with its history and that of each version. */
export function historyOf(name) {
  return new Query(async () => {
    const { services } = await rpc("Figures/GetFigures", { history_of: [name] });
    return services.find((each) => each.name === name) ?? { history: [], versions: [] };
  }, 5);
}

export const serviceNames = () => listing.value?.services.map((each) => each.name) ?? [];
export const stableOf = ({ versions }) => versions.find((each) => each.stable) ?? versions[0];
export const contractOf = (service) => stableOf(service).contract;
export const trafficOf = (name) => figures.value?.services.find((each) => each.name === name);

/** The last minute of a service or, given its number, of one version. */
export function recent(name, version) {
  const traffic = trafficOf(name);
  const part = version ? traffic?.versions.find((each) => each.name === version) : traffic;
  return part?.recent ?? UNKNOWN;
}

/** Gives its `state` and, if that is not "healthy", the `reason`. */
export function healthOf({ name, versions }) {
  const serving = versions.filter((each) => each.share > 0).flatMap((each) => each.instances);
  const ailing = serving.filter((each) => each.state !== "INSTANCE_STATE_READY");
  const { calls, faults, failed_attempts } = recent(name);
  const degraded = (reason) => ({ state: "degraded", reason });
  if (!serving.length) {
    return { state: "down", reason: stableOf({ versions }).notes[0] ?? "no instance is ready" };
  }
  if (faults > calls * TOLERANCE) return degraded(`${percent(faults / calls)} of calls fail`);
  if (ailing.length) {
    return degraded(`${ailing.length} of ${plural(serving.length, "instance")} not ready`);
  }
  if (failed_attempts > calls * TOLERANCE)
    return degraded(plural(failed_attempts, "failed attempt"));
  return { state: "healthy" };
}
