"""Sends a candidate copies of calls that have been answered, and compares the answers."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from skillway import tasks
from skillway.contract import Effects
from skillway.differences import compare
from skillway.errors import Blame, MeshError, RateLimited
from skillway.gateway.backend import Request, Response
from skillway.schema import fields_of
from skillway_router.access.identity import CALL
from skillway_router.fleet.version import Version
from skillway_router.rollouts.judge import Judge
from skillway_router.routing import admission
from skillway_router.routing.call import Call, Onward
from skillway_router.routing.mesh import Mesh

MAX_IN_FLIGHT = 32
MAX_FIELDS = 50


class Shadows:
    def __init__(self, route: Onward) -> None:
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
        copy.has_paid = True  # As the call that it copies has.
        task = asyncio.create_task(self._compare(copy, answer, (served_by, candidate), judge))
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
    ) -> None:
        figures, side = judge.tally.shadow, judge.tally.canary
        try:
            copy = await self._route(call)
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
            declared = {name for it in versions for name, _ in fields_of(it.contract.output_schema)}
            fields = set(differences(from_json(real.output), from_json(copy.output), declared))
            figures.differed += bool(fields)
            for field in sorted(fields):
                if field in figures.fields or len(figures.fields) < MAX_FIELDS:
                    figures.fields[field] = figures.fields.get(field, 0) + 1


def differences(one: Any, other: Any, declared: set[str]) -> Iterator[str]:
    """Where two JSON values differ. A key that no schema declares is data, and shows as `*`."""
    for steps, _, _ in compare(one, other):
        yield "".join(
            "[]" if isinstance(step, int) else f".{step if step in declared else '*'}"
            for step in steps
        ).removeprefix(".")
