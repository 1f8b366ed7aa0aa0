"""An instance at each address of a DNS name, such as a headless Service's or a backend's."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

import structlog

from skillway.wire import addresses
from skillway_router.config.live import POLL_INTERVAL, LiveConfig
from skillway_router.config.model import Config
from skillway_router.discovery.source import ANYTHING, Sighting, Sightings, key_of, pass_through

Resolver = Callable[[str], Awaitable[list[str]]]

log = structlog.get_logger()


async def system_resolver(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    # A host with both kinds of address is one instance, and must not get two shares.
    ipv4 = [entry for entry in found if entry[0] == socket.AF_INET]
    return [str(entry[4][0]) for entry in ipv4 or found]


class DnsNames:
    def __init__(self, live: LiveConfig, resolve: Resolver = system_resolver) -> None:
        self._live = live
        self._resolve = resolve
        self._failing: set[str] = set()

    async def watch(self) -> AsyncIterator[Sightings]:
        known: dict[str, list[str]] = {}
        while True:
            config = self._live.config
            wanted = list(_names_in(config))
            names = list(dict.fromkeys(name for name, _ in wanted))
            answers = await asyncio.gather(*(self._look_up(n, known.get(n, [])) for n in names))
            known = dict(zip(names, answers, strict=True))
            yield {
                key_of(at, sighting): sighting for name, sighting in wanted for at in known[name]
            }
            left = config.discovery.dns_interval
            while left > 0 and self._live.config is config:
                await asyncio.sleep(min(left, POLL_INTERVAL))
                left -= POLL_INTERVAL

    async def _look_up(self, name: str, last_answer: list[str]) -> list[str]:
        host, port = addresses.split(name)
        try:
            hosts = await self._resolve(host)
        except (OSError, UnicodeError) as error:
            if name not in self._failing:
                self._failing.add(name)
                log.warning(f"{host} does not resolve, so its last addresses stay: {error}")
            return last_answer
        self._failing.discard(name)
        return [addresses.join(each, port) for each in hosts]


def _names_in(config: Config) -> Iterator[tuple[str, Sighting]]:
    yield from ((name, ANYTHING) for name in config.discovery.dns)
    for service, route in config.routes.items():
        for version, names in route.backends.items():
            for name in names:
                yield name, pass_through(service, version, addresses.split(name)[0])
