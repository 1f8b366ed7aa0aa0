"""Small helpers for owning asyncio tasks."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def stop(*tasks: asyncio.Task[Any]) -> None:
    """Cancel tasks and wait for them. One that failed instead raises here."""
    for task in tasks:
        task.cancel()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome


def is_our_end(raised: BaseException) -> bool:
    """Whether this task is being ended, as against a failure in someone else's code that it ran."""
    task = asyncio.current_task()
    is_cancelled = isinstance(raised, asyncio.CancelledError) and task and task.cancelling()
    return bool(is_cancelled) or isinstance(raised, GeneratorExit)


@contextlib.asynccontextmanager
async def background(*jobs: Coroutine[Any, Any, Any]) -> AsyncIterator[list[asyncio.Task[Any]]]:
    """Run jobs for as long as the block does."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        yield tasks
    finally:
        await stop(*tasks)


async def first_of(*jobs: Coroutine[Any, Any, Any]) -> None:
    """Run jobs until one of them ends, then stop the others."""
    async with background(*jobs) as tasks:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)


async def until(condition: Callable[[], object], timeout: float | None = None) -> bool:
    """Poll for something rare, such as the end of a drain, to keep bookkeeping off each call."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
    return bool(condition())


def stop_signal() -> asyncio.Event:
    """An event that SIGINT or SIGTERM sets. A second signal ends the process at once."""
    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()

    def on_signal(number: signal.Signals) -> None:
        if stopping.is_set():
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        stopping.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, on_signal, number)
    return stopping


async def settled_changes(read: Callable[[], T], known: T, interval: float) -> AsyncIterator[T]:
    """Each new value of `read`, once it has held for two polls: half a file can look whole.

    Polling the bytes sees every way of saving: in place, by rename, or by swapping a link.
    """
    previous = known
    while True:
        await asyncio.sleep(interval)
        current = await asyncio.to_thread(read)
        if current == previous and current != known:
            known = current
            yield current
        previous = current
