"""Makes the running processes match the project, without a gap when one replaces another."""

import asyncio
from collections.abc import Sequence

import structlog

from skillway import tasks
from skillway.errors import SetupError
from skillway.processes import Nursery
from skillway_cli import output
from skillway_cli.review import review
from skillway_cli.supervisor.keeper import Keeper
from skillway_cli.supervisor.planner import Launch, Plan, Planner
from skillway_router.app import Router
from skillway_router.discovery.source import AddressBook

POLL_INTERVAL = 0.15

log = structlog.get_logger(service="dev")


class Supervisor:
    def __init__(
        self, targets: Sequence[str], nursery: Nursery, router: Router, book: AddressBook
    ) -> None:
        self._planner = Planner(targets, nursery)
        self._nursery = nursery
        self._router = router
        self._book = book
        self._current: dict[Launch, Keeper] = {}
        self._superseded: list[Keeper] = []
        self._tasks: dict[Keeper, asyncio.Task[None]] = {}
        self._reported: list[str] = []

    async def start(self, *, strict: bool) -> list[str]:
        """Start everything, and return what is up. With `strict`, that must be everything."""
        plan = await self._planner.plan(self._router.live.loaded)
        if plan.errors and (strict or not plan.launches):
            raise SetupError("\n".join(plan.errors))
        if not plan.launches:
            raise SetupError(
                "There is nothing to run. Name a file or folder with a @skill or @agent in it, "
                "or start a project with `skillway init`."
            )
        self._apply(plan)
        keepers = self._current.values()
        await tasks.until(lambda: all(keeper.settled for keeper in keepers))
        if strict and (failed := [each.launch.contract.label for each in keepers if each.crashes]):
            raise SetupError(f"{failed[0]} did not start.")
        return sorted({keeper.launch.contract.label for keeper in keepers if keeper.is_up})

    async def follow(self, *, reload: bool) -> None:
        # Polled, since what matters is exactly the files that each service imported.
        applied = previous = None
        while True:
            await asyncio.sleep(POLL_INTERVAL)
            self._retire_superseded()
            if reload:
                loaded = self._router.live.loaded
                current = await asyncio.to_thread(self._planner.fingerprint, loaded), id(loaded)
                if current == previous != applied:  # Once the editor has finished writing.
                    applied = current
                    self._apply(await self._planner.plan(loaded))
                previous = current

    async def stop(self) -> None:
        for task in self._tasks.values():
            if not task.cancelling():  # A second cancel would cut its drain short.
                task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _apply(self, plan: Plan) -> None:
        report = review(plan, self._router.live.loaded)
        problems = [f"error: {each}" for each in plan.errors]
        problems += [f"warning: {each}" for each in (*report.errors, *report.warnings)]
        for problem in problems:
            if problem not in self._reported:
                output.note(problem)
        self._reported = problems
        for launch in [each for each in self._current if each not in plan.launches]:
            self._superseded.append(self._current.pop(launch))
        for launch in plan.launches:
            if launch not in self._current:
                keeper = self._current[launch] = Keeper(
                    launch, self._nursery, self._router, self._book
                )
                self._tasks[keeper] = asyncio.create_task(keeper.run())

    def _retire_superseded(self) -> None:
        for old in list(self._superseded):
            name, version = old.launch.contract.name, old.launch.contract.version
            heirs = [each for each in self._current.values() if each.launch.contract.name == name]
            if old.is_up and not all(heir.is_up for heir in heirs):
                continue
            self._superseded.remove(old)
            self._tasks[old].cancel()
            if old.is_up:
                log.info(f"{'reloaded' if heirs else 'stopped'} {name}")
            others = (each.launch.contract for each in (*heirs, *self._superseded))
            if not any((each.name, each.version) == (name, version) for each in others):
                self._router.catalog.forget(name, version)
        self._tasks = {keeper: task for keeper, task in self._tasks.items() if not task.done()}
