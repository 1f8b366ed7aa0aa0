// Calls any service through a Skillway router.
import { existsSync, readFileSync } from "node:fs";
import { parseArgs } from "node:util";

import { type ChannelCredentials, credentials, Metadata, type ServiceError } from "@grpc/grpc-js";

import { reasonOf } from "./errors.js";
import { InvokeRequest, type InvokeStreamResponse, RouterClient } from "./gen/skillway/v1/router.js";

function exit(message: string): never {
  console.error(message);
  process.exit(1);
}

function report(failure: ServiceError): void {
  console.error(`${reasonOf(failure)}: ${failure.details}`);
  process.exitCode = 1;
}

/** Plaintext only on loopback, so a token never crosses a network in the clear. */
function security(address: string): ChannelCredentials {
  const ca = process.env.SKILLWAY_CA;
  if (ca) {
    if (!existsSync(ca)) exit(`SKILLWAY_CA must name a PEM certificate, and there is no file ${ca}`);
    return credentials.createSsl(readFileSync(ca));
  }
  const isLoopback = /^(localhost|127(\.\d+){3}|\[::1\]):\d+$/.test(address);
  return isLoopback ? credentials.createInsecure() : credentials.createSsl();
}

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { stream: { type: "boolean" }, timeout: { type: "string", default: "10" } },
});
const seconds = Number(values.timeout);
if (positionals.length !== 2 || !(seconds > 0)) {
  exit("usage: client.js [--stream] [--timeout SECONDS] NAME JSON");
}

const address = process.env.SKILLWAY_ROUTER || "127.0.0.1:7400";
const router = new RouterClient(address, security(address), {
  // The mesh carries payloads of 16 MiB, and gRPC's own limit is 4.
  "grpc.max_receive_message_length": 32 << 20,
});

const request = InvokeRequest.create({ target: positionals[0], inputJson: positionals[1] });
const headers = new Metadata();
if (process.env.SKILLWAY_TOKEN) {
  headers.set("authorization", `Bearer ${process.env.SKILLWAY_TOKEN}`);
}
// The deadline bounds this call and every call beneath it.
const options = { deadline: Date.now() + seconds * 1000 };

if (values.stream) {
  router
    .invokeStream(request, headers, options)
    .on("data", ({ event, response }: InvokeStreamResponse) => {
      console.log(event ? `${event.kind} ${event.dataJson}` : response?.outputJson);
    })
    .on("error", report);
} else {
  router.invoke(request, headers, options, (failure, response) => {
    if (failure) report(failure);
    else console.log(response.outputJson);
  });
}
