"""What a line of the log holds, and how it is written: readable for a terminal, or as JSON."""

import json
import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import IO, Any

from skillway.context import current_scope, trace_id_of
from skillway.hints import harmless

Record = dict[str, Any]

OWN_FIELDS = ("timestamp", "level", "service", "event", "run_id", "trace_id", "exception")
LEVELS = ("debug", "info", "warning", "error", "critical")
LONGEST_TEXT = 16_384

_COLOURS = {"debug": 2, "info": 32, "warning": 33, "error": 31, "critical": 31}
_CONTINUED = "\n    | "


def moment() -> Record:
    """The time, and the run of the call that this code is in."""
    now = {"timestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
    scope = current_scope.get()
    return now | run_fields(scope.origin.run_id, scope.origin.traceparent) if scope else now


def run_fields(run_id: str, traceparent: str) -> Record:
    return {"run_id": run_id, "trace_id": trace_id_of(traceparent)}


def as_json(record: Record) -> str:
    return harmless(json.dumps(record, ensure_ascii=False))


def readable(record: Record, *, colour: bool = False) -> str:
    """Only a record's first line starts at the margin, so its text cannot pass for another."""

    def styled(text: object, style: int = 0) -> str:
        safe = harmless(str(text)).replace("\n", _CONTINUED)
        return f"\x1b[{style}m{safe}\x1b[0m" if colour and style else safe

    level = record["level"]
    fields = [
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in record.items()
        if name not in OWN_FIELDS
    ]
    if "run_id" in record:
        fields.append(f"run={str(record['run_id'])[:12]}")
    parts = [
        styled(f"{datetime.fromisoformat(record['timestamp']).astimezone():%H:%M:%S}", 2),
        styled(f"{level:7}", _COLOURS.get(level, 0)),
        styled(record["service"], 1),
        styled(record.get("event", "")),
        *(styled(field, 2) for field in fields),
    ]
    return " ".join(parts) + (styled(f"\n{record['exception']}") if "exception" in record else "")


def readable_on(stream: IO[str]) -> Callable[[Record], str]:
    colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return lambda record: readable(record, colour=colour)


def format_for(stream: IO[str]) -> Callable[[Record], str]:
    return readable_on(stream) if stream.isatty() else as_json
