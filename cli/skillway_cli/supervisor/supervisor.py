"""Makes the running processes match the project, without a gap when one replaces another."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace

import structlog

from skillway import tasks
from skillway.errors import SetupError
from skillway_cli.review import NOTICE_AFTER, review, unset_variables
from skillway_cli.supervisor.keeper import Keeper, Site
from skillway_cli.supervisor.planner import Launch, Plan, Planner
from skillway_cli.supervisor.scaler import Scaler

POLL_INTERVAL = 0.15

log = structlog.get_logger(service="dev")


class Supervisor:
    def __init__(self, targets: Sequence[str], site: Site) -> None:
        self._planner = Planner(targets, site.nursery, keeps_spares=True)
        self._site = site
        self._router = site.router
        self._scalers: dict[str, Scaler] = {}  # By label, so that a pool's size outlasts a reload.
        self._current: dict[Launch, Keeper] = {}
        self._superseded: list[Keeper] = []
        self._surplus: list[Keeper] = []
        self._newcomers: set[Keeper] = set()  # Added to a pool, and not yet up.
        self._tasks: dict[Keeper, asyncio.Task[None]] = {}
        self._reported: list[tuple[str, str]] = []
        self._applied: object = None

    async def run(self, on_ready: Callable[[str], Awaitable[None]], *, testing: bool) -> None:
        """Calls `on_ready` with a summary. With `testing`, everything must be up, for good."""
        await self._planner.refresh(self._router.live.loaded)
        async with tasks.background(*([] if testing else [self._watch_files()])):
            began, noticed = time.monotonic(), False
            while waiting := self._step(first=True, strict=testing):
                if not noticed and time.monotonic() - began > NOTICE_AFTER:
                    noticed = True
                    self._site.logbook.report("info", f"Still starting: {', '.join(waiting)}")
                await asyncio.sleep(0.01)
            await self._router.mcp_servers.settle()
            await on_ready(self._summary())
            while True:
                await asyncio.sleep(POLL_INTERVAL / 3)
                self._step(first=False, strict=False)

    async def stop(self) -> None:
        await self._planner.stop()
        for task in self._tasks.values():
            if not task.cancelling():  # A second cancel would cut its drain short.
                task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _summary(self) -> str:
        up = {each.launch.contract.label for each in self._current.values() if each.is_up}
        down = {launch.contract.label for launch in self._current} - up
        missing = sorted(down) + self._planner.failed
        summary = f"Ready: {', '.join(sorted(up.union(self._router.mcp_servers.skills)))}"
        return f"{summary}\nNot running (see above): {', '.join(missing)}" if missing else summary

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
        self._apply([*plan.launches, *self._grown(plan)])
        self._share_queues()
        self._retire_surplus()
        self._retire_superseded()
        keepers = self._current.values()
        if strict and (failed := [each.launch.contract.label for each in keepers if each.crashes]):
            raise SetupError(f"{failed[0]} did not start.")
        return [*loading, *(each.launch.contract.label for each in keepers if not each.settled)]

    def _report_problems(self, plan: Plan) -> None:
        report = review(plan, self._router.live.loaded)
        report.warnings += unset_variables(self._router.live.loaded)
        problems = [("error", each) for each in plan.errors]
        problems += [("warning", each) for each in (*report.errors, *report.warnings)]
        for problem in problems:
            if problem not in self._reported:
                self._site.logbook.report(*problem)
        self._reported = problems

    def _grown(self, plan: Plan) -> Iterator[Launch]:
        """The processes that pools need now, beyond their least."""
        earlier, self._scalers = self._scalers, {}
        for launch in (each for each in plan.launches if each.replica == 0):
            entry = self._router.live.config.services.get(launch.wish.name or "")
            if not (entry and (pool := entry.pool)):
                continue
            label = launch.contract.label
            scaler = self._scalers[label] = earlier.get(label) or Scaler(time.monotonic, pool.min)
            members = [it for each, it in self._current.items() if each.contract.label == label]
            size = scaler.size
            scaler.observe(
                pool,
                calls=sum(each.calls for each in members),
                concurrency=launch.contract.max_concurrency,
                all_up=all(each.is_up for each in members),
            )
            if scaler.size != size:
                log.info(f"the pool of {label} goes from {size} to {scaler.size} processes")
            yield from (replace(launch, replica=number) for number in range(1, scaler.size))

    def _apply(self, launches: list[Launch]) -> None:
        wanted = dict.fromkeys(launches)
        for launch in [each for each in self._current if each not in wanted]:
            is_surplus = replace(launch, replica=0) in wanted
            (self._surplus if is_surplus else self._superseded).append(self._current.pop(launch))
        for launch in [each for each in wanted if each not in self._current]:
            keeper = Keeper(launch, self._site, self._planner.take_spare(launch))
            self._current[launch], self._tasks[keeper] = keeper, asyncio.create_task(keeper.run())
            if launch.replica:
                self._newcomers.add(keeper)
        self._planner.discard_spares()

    def _share_queues(self) -> None:
        """A call that is sent back goes only where it has not been, as it has not to a newcomer."""
        self._newcomers &= set(self._current.values())
        for newcomer in [each for each in self._newcomers if each.is_up]:
            self._newcomers.remove(newcomer)
            label = newcomer.launch.contract.label
            members = [it for each, it in self._current.items() if each.contract.label == label]
            share = math.ceil(sum(it.calls for it in members) / sum(it.is_up for it in members))
            for each in members:
                if each is not newcomer:
                    each.shed(share)

    def _retire_surplus(self) -> None:
        """There is no hurry, so their calls may run on past `drain_timeout`."""
        for keeper in list(self._surplus):
            keeper.withdraw()
            if keeper.is_spent:
                self._surplus.remove(keeper)
                self._tasks[keeper].cancel()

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
            # All of them, or the first to come up would inherit every queue.
            is_relieved = any(it.is_up for it in newer) and all(it.settled for it in newer)
            if old.is_up and newer and not is_relieved:
                continue
            self._superseded.remove(old)
            self._tasks[old].cancel()
            if old.is_up and old.launch.replica == 0:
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
