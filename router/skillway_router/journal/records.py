"""Turns a call into its record, and a record back into a call or an outcome."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from skillway.contract import Effects
from skillway.errors import MeshError
from skillway.gateway.backend import Request, Response
from skillway.usage import Usage
from skillway.v1 import runs_pb2 as pb
from skillway.v1.runs_pb2 import CallRecord
from skillway.wire import failures
from skillway_router.access.identity import Identity
from skillway_router.config.model import Limits
from skillway_router.routing.call import ROOT, Call, Miss, Run
from skillway_router.store.runs import Records

Outcome = Response | MeshError | None  # None if whoever it was for went first.

_MOST_MISSES = 20


def opening_fields(call: Call, started_at: float) -> dict[str, Any]:
    """All but its payloads and its outcome."""
    request, version = call.request, call.last_tried or call.chosen
    fields: dict[str, Any] = {
        "key": call.path,
        "target": request.target,
        "state": pb.CALL_STATE_RUNNING,
        "started_at": started_at,
    }
    if call.key != call.path:
        fields["idempotency_key"] = call.key
    if call.parent:
        fields["parent_key"] = call.parent.call.path
    else:
        trace = {"traceparent": call.run.traceparent, "tracestate": call.run.tracestate}
        fields["origin"] = {
            "version": request.version,
            "sticky_key": call.sticky_key,
            "context": trace,
        }
    if version:
        fields["served_by"], fields["version"] = version.name, version.number
        if version.contract.is_agent:
            fields["is_agent"] = True
        if version.secret_fields or (call.chosen and call.chosen.secret_fields):
            fields["secret_fields"] = {
                *version.secret_fields,
                *(call.chosen or version).secret_fields,
            }
    return fields


def add_outcome(fields: dict[str, Any], call: Call, outcome: Outcome) -> None:
    if isinstance(outcome, Response):
        fields["state"], fields["instance"] = pb.CALL_STATE_SUCCEEDED, outcome.instance
    elif outcome:
        fields["state"], fields["failure"] = pb.CALL_STATE_FAILED, failures.to_frame_fields(outcome)
    else:
        fields["state"] = pb.CALL_STATE_ABANDONED
    if outcome and (it := call.last_tried) and it.contract.effects is not Effects.READ_ONLY:
        fields["acted"] = isinstance(outcome, Response) or outcome.started
    if call.usage:
        fields["usage"] = vars(call.usage)
    if call.misses:
        fields["failed_attempts"] = list(map(_attempt_fields, call.misses[-_MOST_MISSES:]))


def _attempt_fields(miss: Miss) -> dict[str, Any]:
    return {
        "service": miss.version.name,
        "version": miss.version.number,
        "instance": miss.instance,
        "elapsed_seconds": miss.took,
        "reason": miss.error.reason,
        "message": failures.shorten(miss.error.message),
    }


def is_finished(record: CallRecord) -> bool:
    return record.state in (pb.CALL_STATE_SUCCEEDED, pb.CALL_STATE_FAILED)


def is_in_doubt(record: CallRecord) -> bool:
    return record.acted and not is_finished(record)


def recall(record: CallRecord, run_id: str) -> Response:
    """Return or raise what a finished call did."""
    if record.state == pb.CALL_STATE_FAILED:
        error = failures.from_frame(record.failure)
        error.run_id = run_id
        raise error
    return Response(
        record.output_json.encode(),
        record.served_by,
        record.version,
        run_id,
        record.elapsed_seconds,
        record.instance,
        len(record.failed_attempts) + 1,
        Usage.from_proto(record.usage) if record.HasField("usage") else None,
    )


def call_again(
    record: CallRecord, records: Records, run_id: str, user: str, limits: Limits
) -> Call:
    """A recorded call as the root of a run, in which it and its service see what they did then."""
    origin = records[ROOT].origin
    trace = origin.context.traceparent, origin.context.tracestate
    run = Run(run_id, *trace, limits.max_retries_per_run, Identity(user, frozenset()))
    request = Request(record.target, record.input_json.encode(), record.origin.version)
    key, sticky_key = record.idempotency_key or record.key, origin.sticky_key
    return Call(request, run, None, (), key, sticky_key, float("inf"), record.key, has_paid=True)


def lineage(key: str, records: Records) -> Iterator[CallRecord]:
    """A call's record, and that of each call above it."""
    while record := records.get(key):
        yield record
        key = record.parent_key


def place_of(key: str, records: Records) -> str:
    return " > ".join(reversed([each.target for each in lineage(key, records)]))


def children_of(records: Records) -> dict[str, list[CallRecord]]:
    """By their parent's key, which is empty for the root, and for any whose parent was lost."""
    children = defaultdict(list)
    for record in sorted(records.values(), key=lambda each: each.started_at):
        children[record.parent_key if record.parent_key in records else ""].append(record)
    return children
