"""The demo's steps. Every figure that it prints is one that it has just measured."""

import itertools
import os
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from skillway import MeshError, SetupError, testing
from skillway.testing import Mesh
from skillway.v1.admin_pb2 import PHASE_ROLLED_BACK, RolloutStatus
from skillway_cli.assignments import read_text
from skillway_cli.demo import services
from skillway_cli.output import say

T = TypeVar("T")

MAX_FILE_BYTES = 4 * 2**20
_SPLIT_CALLS = 1000
_PATIENCE = 10.0


def run_tour(file: str | None) -> None:
    title, text = _choose_text(file)
    built_in = (
        "skillway_agents.text_stats",
        "skillway_skills.text_splitter",
        "skillway_skills.word_count",
    )
    routes = {
        "word_count": {"weights": {"1.0.0": 90, "2.0.0": 10}},
        "text_splitter": {"fallback": ["line_splitter"]},
    }
    began = time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        try:
            with testing.mesh(*built_in, services.__file__, routes=routes, log=log) as mesh:
                listing = mesh.admin.services()
                processes = sum(len(service.versions) for service in listing.services)
                took = time.monotonic() - began
                say(f"Started a router and {processes} service processes in {took:.1f} s.")
                _show_agent(mesh, title, text)
                _show_split(mesh, text[:200])
                _show_deadline(mesh)
                _show_fallback(mesh, text[:5000])
                _show_rollback(mesh, text[:200])
        except (SetupError, MeshError):
            log.seek(0)
            say(log.read())
            raise
    say("\nStart a project of your own with `skillway init my_project`.")


def _choose_text(file: str | None) -> tuple[str, str]:
    if file is None:
        from pydoc_data.topics import topics

        return "Python's built-in manual", "\n".join(topics.values())
    if Path(file).is_file() and Path(file).stat().st_size > MAX_FILE_BYTES:
        raise SetupError(f"{file} is past the demo's limit of 4 MiB. Try a shorter text.")
    if not (text := read_text(file)).strip():
        raise SetupError(f"{file} is empty. Try a text with some words in it.")
    return file, text


def _show_agent(mesh: Mesh, title: str, text: str) -> None:
    say(f"\n1. An agent and two skills, on {title}")
    reply = mesh.invoke("text_stats", {"text": text})
    characters, chunks, words = (reply.output[key] for key in ("characters", "chunks", "words"))
    say(f"   text_stats had text_splitter cut {characters:,} characters into {chunks:,} chunks,")
    say(f"   and word_count count each: {words:,} words, in {reply.elapsed * 1000:.0f} ms.")


def _show_split(mesh: Mesh, text: str) -> None:
    say("\n2. Two versions of word_count, weighted 90/10")
    served = Counter(mesh.invoke("word_count", {"text": text}).version for _ in range(_SPLIT_CALLS))
    for version, calls in sorted(served.items()):
        say(f"   {version} served {calls} of {_SPLIT_CALLS} calls ({calls / _SPLIT_CALLS:.1%})")


def _show_deadline(mesh: Mesh) -> None:
    timeout, think, work = 0.5, 0.2, 60
    say(f"\n3. A deadline of {timeout} s: editor thinks {think} s, then proofread needs {work} s")
    began = time.monotonic()
    try:
        mesh.call("editor", {"think": think, "proofread": work}, timeout=timeout)
    except MeshError as error:
        took = time.monotonic() - began
        say(f"   The caller got {error.reason} after {took:.2f} s, naming '{error.service}'.")

    def measured() -> dict[str, float] | None:
        report = mesh.admin.describe("proofread").versions[0].instances[0].report
        return dict(report.metrics) if "ran" in report.metrics else None

    times = _eventually(measured, "proofread was not stopped")
    given, ran = times["given"], times["ran"]
    say(f"   proofread was given the {given:.2f} s that were left, and stopped after {ran:.2f} s.")


def _show_fallback(mesh: Mesh, text: str) -> None:
    say("\n4. kill -9 on text_splitter, whose fallback is line_splitter")
    served: list[str] = []

    def is_back() -> bool:
        served.append(mesh.invoke("text_splitter", {"text": text}).served_by)
        return served[-1] == "text_splitter" and "line_splitter" in served

    is_back()
    (pid,) = mesh.pids("text_splitter")
    os.kill(pid, signal.SIGKILL)
    killed = time.monotonic()
    _eventually(is_back, "text_splitter did not come back")
    took = time.monotonic() - killed
    spells = (f"{len(list(calls))} by {name}" for name, calls in itertools.groupby(served))
    say(f"   All {len(served)} calls were answered: {', then '.join(spells)}.")
    say(f"   text_splitter was restarted, and back in use after {took:.1f} s.")


def _show_rollback(mesh: Mesh, text: str) -> None:
    say("\n5. A rollout of word_count 3.0.0, which has a bug, with nobody watching")
    mesh.admin.start("word_count", "3.0.0")
    began = time.monotonic()
    answered: list[object] = []

    def ended() -> RolloutStatus | None:
        answered.extend(mesh.call("word_count", {"text": text}) for _ in range(10))
        status = mesh.admin.status("word_count")
        return status if status.phase == PHASE_ROLLED_BACK else None

    status = _eventually(ended, "the rollout was not rolled back")
    took, tried = time.monotonic() - began, status.versions[1].calls
    say(f"   {status.verdict}")
    say(f"   It took {took:.1f} s and {tried} of the calls. All {len(answered):,} were answered.")


def _eventually(attempt: Callable[[], T | None], complaint: str) -> T:
    deadline = time.monotonic() + _PATIENCE
    while not (result := attempt()):
        if time.monotonic() > deadline:
            raise SetupError(f"The demo failed: {complaint}.")
        time.sleep(0.01)
    return result
