"""Serves each call by running a command: JSON in, JSON out."""

import asyncio
import codecs
import contextlib
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from skillway import secrets, tasks
from skillway.context import Context, current_scope
from skillway.errors import InvalidOutput, LimitExceeded, MeshError, ServiceFailed, SkillError
from skillway.folders.pipes import ErrorLog, feed_and_wait, read_to_end
from skillway.hints import quoted
from skillway.processes import Nursery, describe_ending
from skillway.schema import PARSER_MAX_NESTING, Mismatch, parse


async def _open_nursery() -> Nursery:
    return Nursery()


async def _close_nursery(state: Nursery) -> None:
    state.close()


# The instance's state is a nursery, so that its commands end even if it is killed.
STEPS: dict[str, Callable[..., Any]] = {"on_start": _open_nursery, "on_stop": _close_nursery}


class Command:
    def __init__(self, words: Sequence[str], folder: Path) -> None:
        self._words = words
        self._folder = folder

    async def run(self, /, **inputs: Any) -> dict[str, Any]:
        scope = current_scope.get()  # Not a parameter, whose name an input could take.
        assert scope
        ctx, subject = Context(scope), f"The command of '{scope.resources.name}'"
        limit = scope.max_payload
        printed = bytearray()

        def take_output(chunk: bytes) -> None:
            printed.extend(chunk)
            if len(printed) > limit:
                raise LimitExceeded(
                    f"{subject} printed more than limits.max_payload ({limit:,} bytes), "
                    "so it was stopped. Print less, or raise the limit."
                )

        with contextlib.closing(ErrorLog(ctx.log.bind(stream="stderr").info)) as errors:
            child = self._start(ctx, subject)
            payload = to_json(inputs) + b"\n"
            code = await _converse(child, ctx.state, payload, take_output, errors.take)
        output = bytes(printed).removeprefix(codecs.BOM_UTF8)
        try:
            if code:
                raise _failure(subject, code, output, errors.last_words)
            return _output_object(subject, output)
        except (ServiceFailed, InvalidOutput) as error:
            ctx.log.error(error.message)
            raise

    def _start(self, ctx: Context, subject: str) -> subprocess.Popen[bytes]:
        nursery: Nursery = ctx.state
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            return nursery.spawn(self._words, cwd=self._folder, env=_environment(ctx), **pipes)
        except OSError as error:
            message = (
                f"{subject} cannot start {quoted(self._words[0])}: {error.strerror}. "
                "A script needs a first line such as #!/bin/sh, that names an installed program."
            )
            ctx.log.error(message)
            raise ServiceFailed(message) from None


def _environment(ctx: Context) -> dict[str, str]:
    return {
        **os.environ,
        "SKILLWAY_RUN_ID": ctx.run_id,
        "SKILLWAY_USER": ctx.user or "",
        "SKILLWAY_CALLER": ctx.caller or "",
        "SKILLWAY_REMAINING": f"{ctx.remaining:.3f}",
        "SKILLWAY_IDEMPOTENCY_KEY": ctx.idempotency_key,
        **{name.upper(): value for name, value in ctx.trace_headers.items()},
    }


async def _converse(
    child: subprocess.Popen[bytes],
    nursery: Nursery,
    payload: bytes,
    take_output: Callable[[bytes], None],
    take_errors: Callable[[bytes], None],
) -> int:
    """Return the child's exit code. However this ends, the child and its own children do too."""

    has_exited = asyncio.Event()

    async def until_exit() -> None:
        await feed_and_wait(child, payload)
        nursery.kill(child)  # What it left behind would hold its pipes open.
        has_exited.set()

    assert child.stdout
    assert child.stderr
    with child.stdout, child.stderr:
        try:
            async with tasks.background(
                until_exit(),
                read_to_end(child.stdout, take_output, has_exited),
                read_to_end(child.stderr, take_errors, has_exited),
            ) as jobs:
                await asyncio.wait(jobs, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            nursery.kill(child)
    return child.returncode


def _output_object(subject: str, output: bytes) -> dict[str, Any]:
    try:
        if isinstance(value := parse(output, PARSER_MAX_NESTING), dict):
            return value
        problem = "it is not an object"
    except Mismatch as mismatch:
        problem = str(mismatch)
    start = secrets.redact(output[:4096].decode(errors="replace")).strip()
    printed = f"{quoted(start)}, and {problem}" if start else "nothing"
    raise InvalidOutput(
        f"{subject} printed {printed}. "
        "It must print one JSON object, in UTF-8, and send anything else to standard error."
    )


def _failure(subject: str, code: int, output: bytes, last_words: str) -> MeshError:
    with contextlib.suppress(Mismatch):
        match parse(output):
            case {"error": {"code": str(reason), **rest}} if code > 0:
                try:
                    return SkillError(reason, str(rest.get("message", f"{subject} failed.")))
                except ValueError:
                    last_words = (
                        f"{quoted(reason)} cannot be an error code. Use one like NOT_FOUND."
                    )
    detail = f": {last_words}" if last_words else ", and wrote nothing to standard error."
    return ServiceFailed(f"{subject} {describe_ending(code)}{detail}")
