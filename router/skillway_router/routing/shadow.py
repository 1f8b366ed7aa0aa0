"""Sends a candidate copies of calls that have been answered, and compares the answers."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from skillway import tasks
from skillway.contract import Effects
from skillway.errors import Blame, MeshError, RateLimited
from skillway.gateway.backend import Request, Response
from skillway_router.access.identity import CALL
from skillway_router.fleet.version import Version
from skillway_router.rollouts.judge import Judge
from skillway_router.routing import admission
from skillway_router.routing.call import Call
from skillway_router.routing.mesh import Mesh

MAX_IN_FLIGHT = 32
MAX_FIELDS = 50


class Shadows:
    def __init__(self, route: Callable[[Call, Mesh], Awaitable[Response]]) -> None:
        self._route = route
        self._running: dict[str, set[asyncio.Task[None]]] = {}

    def copy(
        self, call: Call, answer: Response, served_by: Version, judge: Judge, mesh: Mesh
    ) -> None:
        """The copy is a run of its own, so it takes none of the caller's time or budget."""
        if call.request.version or call.run.is_shadow or answer.version != judge.rollout.stable:
            return
        name = call.request.target
        candidate = mesh.catalog.version(name, judge.rollout.candidate)
        running = self._running.setdefault(name, set())
        if (
            len(running) >= MAX_IN_FLIGHT
            or not (candidate and candidate.usable)
            or mesh.catalog.effects(candidate) is not Effects.READ_ONLY
        ):
            judge.tally.shadow.skipped += 1
            return
        request = Request(name, call.input_for(candidate), candidate.number)
        limits = mesh.config.limits
        # It is for the same user, who may have reached this service only through an agent.
        identity = replace(call.run.identity, scopes=call.run.identity.scopes | {f"{CALL}:{name}"})
        run = admission.start_run(request, identity, limits, mesh.rng)
        run.is_shadow = True
        copy = admission.admit_root(request, run, limits, mesh.clock())
        task = asyncio.create_task(self._compare(copy, answer, (served_by, candidate), judge, mesh))
        running.add(task)
        task.add_done_callback(running.discard)

    async def stop(self) -> None:
        await tasks.stop(*(task for running in self._running.values() for task in running))

    async def _compare(
        self,
        call: Call,
        real: Response,
        versions: tuple[Version, Version],
        judge: Judge,
        mesh: Mesh,
    ) -> None:
        figures, side = judge.tally.shadow, judge.tally.canary
        try:
            copy = await self._route(call, mesh)
        except MeshError as error:
            if error.blame is Blame.OVERLOAD or isinstance(error, RateLimited):
                figures.skipped += 1
            else:
                figures.failed += 1
                side.calls += 1
                side.errors += error.blame is Blame.BACKEND
            return
        side.calls += 1
        side.add_latency(copy.elapsed)
        figures.compared += 1
        if copy.output != real.output:
            declared = set(_field_names([each.contract.output_schema for each in versions]))
            fields = set(differences(from_json(real.output), from_json(copy.output), declared))
            figures.differed += bool(fields)
            for field in sorted(fields):
                if field in figures.fields or len(figures.fields) < MAX_FIELDS:
                    figures.fields[field] = figures.fields.get(field, 0) + 1


def differences(one: Any, other: Any, declared: set[str], path: str = "") -> Iterator[str]:
    """Where two JSON values differ. A key that no schema declares is data, and shows as `*`."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one.keys() | other.keys():
            here = f"{path}.{key if key in declared else '*'}".removeprefix(".")
            yield from differences(one.get(key, ...), other.get(key, ...), declared, here)
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for pair in zip(one, other, strict=True):
            yield from differences(*pair, declared, f"{path}[]")
    elif one != other or isinstance(one, bool) != isinstance(other, bool):
        yield path


def _field_names(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from properties if isinstance(properties := schema.get("properties"), dict) else ()
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from _field_names(part)
