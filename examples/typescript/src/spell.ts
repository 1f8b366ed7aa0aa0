// The skill "spell".
import type { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import { status } from "@grpc/grpc-js";

import { Failure } from "./errors.js";
import type { Event } from "./gen/skillway/v1/call.js";
import { Contract, Effects } from "./gen/skillway/v1/contract.js";
import {
  DescribeResponse,
  type ServiceRequest,
  ServiceResponse,
  type ServiceServer,
} from "./gen/skillway/v1/service.js";

const MS_PER_LETTER = 50; // Stands for real work, such as a model's.

const ALPHABET = `Alfa Bravo Charlie Delta Echo Foxtrot Golf Hotel India Juliett Kilo Lima Mike
  November Oscar Papa Quebec Romeo Sierra Tango Uniform Victor Whiskey Xray Yankee Zulu`.split(/\s+/);

const contract = Contract.create({
  name: "spell",
  version: "4.0.0",
  description: "Spell a word in the radio alphabet.",
  effects: Effects.EFFECTS_READ_ONLY,
  inputSchemaJson: JSON.stringify({
    type: "object",
    properties: { word: { type: "string" } },
    required: ["word"],
    additionalProperties: false,
  }),
  outputSchemaJson: JSON.stringify({
    type: "object",
    properties: { spelling: { type: "string" } },
    required: ["spelling"],
  }),
});

export const speller: Pick<ServiceServer, "describe" | "invoke" | "invokeStream"> = {
  describe(_, reply) {
    reply(null, DescribeResponse.create({ contract, servesStream: true }));
  },

  invoke(call, reply) {
    spell(call.request, cancellation(call), () => {}).then((response) => reply(null, response), reply);
  },

  invokeStream(call) {
    spell(call.request, cancellation(call), (event) => call.write({ event })).then(
      (response) => call.write({ response }, () => call.end()),
      (failure) => call.emit("error", failure),
    );
  },
};

async function spell(
  request: ServiceRequest,
  signal: AbortSignal,
  emit: (event: Event) => void,
): Promise<ServiceResponse> {
  const names = [];
  for (const letter of lowerCaseWord(request)) {
    const name = ALPHABET.find((each) => each[0].toLowerCase() === letter);
    if (!name) {
      const message = `'${letter}' has no name. Use only the letters a to z.`;
      throw new Failure(status.FAILED_PRECONDITION, "UNKNOWN_LETTER", message);
    }
    await sleep(MS_PER_LETTER, undefined, { signal });
    emit({ kind: "letter", dataJson: JSON.stringify(name) });
    names.push(name);
  }
  return ServiceResponse.create({ outputJson: JSON.stringify({ spelling: names.join(" ") }) });
}

function lowerCaseWord(request: ServiceRequest): string {
  try {
    return JSON.parse(request.inputJson).word.toLowerCase();
  } catch {
    const message = 'The input must be like {"word": "hi"}.';
    throw new Failure(status.INVALID_ARGUMENT, "INVALID_INPUT", message);
  }
}

/** Aborts when the deadline has passed, or the caller has gone. */
function cancellation(call: EventEmitter): AbortSignal {
  const controller = new AbortController();
  call.once("cancelled", () => controller.abort());
  return controller.signal;
}
