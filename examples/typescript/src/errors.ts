// A reason crosses the wire as a google.rpc.ErrorInfo, inside a google.rpc.Status, in a trailer.
import { Metadata, status, type StatusObject } from "@grpc/grpc-js";

import { ErrorInfo } from "./gen/google/rpc/error_details.js";
import { Status } from "./gen/google/rpc/status.js";

const TRAILER = "grpc-status-details-bin";
const ERROR_INFO = "type.googleapis.com/google.rpc.ErrorInfo";

/** The code tells the router whose fault it is, and the reason reaches the caller. */
export class Failure extends Error {
  readonly metadata = new Metadata();

  constructor(
    readonly code: status,
    reason: string,
    message: string,
  ) {
    super(message);
    const value = ErrorInfo.encode({ reason, domain: "spell", metadata: {} }).finish();
    const details = [{ typeUrl: ERROR_INFO, value }];
    this.metadata.set(TRAILER, Buffer.from(Status.encode({ code, message, details }).finish()));
  }
}

/** What a program branches on. A failure that gRPC itself raised has only a code. */
export function reasonOf(failure: StatusObject): string {
  const [trailer] = failure.metadata.get(TRAILER);
  const details = trailer instanceof Buffer ? Status.decode(trailer).details : [];
  const info = details.find((detail) => detail.typeUrl === ERROR_INFO);
  return info ? ErrorInfo.decode(info.value).reason : status[failure.code];
}
