// Serves "spell" to a Skillway router, on loopback.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs, promisify } from "node:util";

import { Server, ServerCredentials } from "@grpc/grpc-js";
import { HealthImplementation } from "grpc-health-check";

import { ServiceService } from "./gen/skillway/v1/service.js";
import { speller } from "./spell.js";

const MAX_MESSAGE = 32 << 20; // The mesh carries payloads of 16 MiB, and gRPC's own limit is 4.
const NOTICE_MS = 2_000; // Routers check health every second.
const DRAIN_MS = 30_000;

const { values } = parseArgs({ options: { port: { type: "string", default: "7410" } } });
const stopping = Promise.race([once(process, "SIGTERM"), once(process, "SIGINT")]);

const server = new Server({ "grpc.max_receive_message_length": MAX_MESSAGE });
const health = new HealthImplementation({ "": "SERVING" });
server.addService(ServiceService, speller);
health.addToServer(server);

const bind = promisify(server.bindAsync.bind(server));
const port = await bind(`127.0.0.1:${values.port}`, ServerCredentials.createInsecure());
console.error(`listening on 127.0.0.1:${port}`);

await stopping;
health.setStatus("", "NOT_SERVING");
await sleep(NOTICE_MS);
const lastResort = setTimeout(() => server.forceShutdown(), DRAIN_MS);
server.tryShutdown(() => clearTimeout(lastResort));
