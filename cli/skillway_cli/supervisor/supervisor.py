"""Makes the running processes match the project, without a gap when one replaces another."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

import structlog

from skillway import tasks
from skillway.errors import SetupError
from skillway.processes import Nursery
from skillway_cli import output
from skillway_cli.review import NOTICE_AFTER, review, unset_variables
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
        self._applied: object = None

    async def run(self, on_ready: Callable[[list[str]], Awaitable[None]], *, testing: bool) -> None:
        """Calls `on_ready` with what is up. With `testing`, that must be everything, for good."""
        await self._planner.refresh(self._router.live.loaded)
        async with tasks.background(*([] if testing else [self._watch_files()])):
            began, noticed = time.monotonic(), False
            while waiting := self._step(first=True, strict=testing):
                if not noticed and time.monotonic() - began > NOTICE_AFTER:
                    noticed = True
                    output.note(f"Still starting: {', '.join(waiting)}")
                await asyncio.sleep(0.01)
            await self._router.mcp_servers.settle()
            up = {each.launch.contract.label for each in self._current.values() if each.is_up}
            await on_ready(sorted(up.union(self._router.mcp_servers.skills)))
            while True:
                await asyncio.sleep(POLL_INTERVAL / 3)
                self._step(first=False, strict=False)

    async def stop(self) -> None:
        await self._planner.stop()
        for task in self._tasks.values():
            if not task.cancelling():  # A second cancel would cut its drain short.
                task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _watch_files(self) -> None:
        # Polled, since what matters is exactly the files that each service imported.
        previous = None
        while True:
            await asyncio.sleep(POLL_INTERVAL)
            loaded = self._router.live.loaded
            current = await asyncio.to_thread(self._planner.fingerprint, loaded)
            if current == previous:  # The editor has finished writing.
                await self._planner.refresh(loaded)
            previous = current

    def _step(self, *, first: bool, strict: bool) -> list[str]:
        """Act on what has been learnt since the last step, and return what is still starting."""
        plan, loading = self._planner.plan(), self._planner.loading
        if first and not loading and (plan.errors or not self._router.live.config.mcp_servers):
            _check_worth_running(plan, strict=strict)
        if (news := (plan, loading, self._router.live.loaded)) != self._applied:
            self._applied = news
            if not loading:  # Or it would miss services that are about to appear.
                self._report_problems(plan)
            self._apply(plan)
        self._retire_superseded()
        keepers = self._current.values()
        if strict and (failed := [each.launch.contract.label for each in keepers if each.crashes]):
            raise SetupError(f"{failed[0]} did not start.")
        return [*loading, *(each.launch.contract.label for each in keepers if not each.settled)]

    def _report_problems(self, plan: Plan) -> None:
        report = review(plan, self._router.live.loaded)
        report.warnings += unset_variables(self._router.live.loaded)
        problems = [f"error: {each}" for each in plan.errors]
        problems += [f"warning: {each}" for each in (*report.errors, *report.warnings)]
        for problem in problems:
            if problem not in self._reported:
                output.note(problem)
        self._reported = problems

    def _apply(self, plan: Plan) -> None:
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
            namesakes = [
                each for each in self._current.values() if each.launch.contract.name == name
            ]
            # The same version's new processes or, if it has been renumbered, any of its name.
            heirs = [
                each for each in namesakes if each.launch.contract.version == version
            ] or namesakes
            newer = [heir for heir in heirs if heir.born > old.born]
            if old.is_up and newer and not any(heir.is_up for heir in newer):
                continue
            self._superseded.remove(old)
            self._tasks[old].cancel()
            if old.is_up:
                log.info(f"{'reloaded' if newer else 'stopped'} {name}")
            others = (each.launch.contract for each in (*heirs, *self._superseded))
            if not any((each.name, each.version) == (name, version) for each in others):
                self._router.catalog.forget(name, version)
        self._tasks = {keeper: task for keeper, task in self._tasks.items() if not task.done()}


def _check_worth_running(plan: Plan, *, strict: bool) -> None:
    if plan.errors and (strict or not plan.launches):
        raise SetupError("\n".join(plan.errors))
    if not plan.launches:
        raise SetupError(
            "There is nothing to run. Name a file or folder with a @skill or @agent in it, "
            "or a folder with a skill.yaml, or start a project with `skillway init`."
        )
