"""One format for `ctx.log` and the `logging` module: readable on a terminal, JSON elsewhere."""

import logging
import sys
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from skillway import secrets
from skillway.context import current_scope, trace_id_of


def configure(service: str, level: str = "info") -> None:
    def add_origin(_logger: Any, _method: str, line: EventDict) -> EventDict:
        line.setdefault("service", service)
        if scope := current_scope.get():
            line["run_id"] = scope.origin.run_id
            line["trace_id"] = trace_id_of(scope.origin.traceparent)
        return line

    on_terminal = sys.stderr.isatty()
    annotate: list[Processor] = [
        structlog.processors.TimeStamper("%H:%M:%S" if on_terminal else "iso", utc=not on_terminal),
        structlog.processors.add_log_level,
        add_origin,
        structlog.processors.format_exc_info,
    ]
    render: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if on_terminal
        else structlog.processors.JSONRenderer(ensure_ascii=False)
    )
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    handler.setFormatter(
        formatter(
            foreign_pre_chain=[structlog.stdlib.ExtraAdder(), *annotate],
            processors=[formatter.remove_processors_meta, _redact, render],
        )
    )
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)
    for chatty in ("alembic", "httpx", "httpcore", "httpx2", "httpcore2"):  # A URL can be a secret.
        logging.getLogger(chatty).setLevel(logging.WARNING)
    structlog.configure(
        processors=[*annotate, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )


def _redact(_logger: Any, _method: str, line: EventDict) -> EventDict:
    # Before rendering, which would escape a secret's characters and so disguise it.
    return {name: _redacted(value) for name, value in line.items()}


def _redacted(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, dict):
        return {str(name): _redacted(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(member) for member in value]
    return secrets.redact(str(value))
