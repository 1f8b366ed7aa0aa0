"""Keeps one MCP server's tools in the catalog, and knows why any of them is not."""

from collections.abc import Iterator, Sequence

import structlog

from skillway import secrets
from skillway.contract import Contract
from skillway.hints import quoted, suggest
from skillway_router.config.live import LiveConfig
from skillway_router.config.mcp import server_of
from skillway_router.config.model import Config
from skillway_router.config.webhooks import EventKind
from skillway_router.events.bus import Bus, Event
from skillway_router.fleet.catalog import Catalog
from skillway_router.fleet.instance import Instance
from skillway_router.mcp.tools import Tool, address_of, contract_of, skill_name

log = structlog.get_logger()


class Roster:
    """While the server is away its skills stay known, so that their calls can fall back."""

    def __init__(self, server: str, catalog: Catalog, live: LiveConfig, bus: Bus) -> None:
        self.server = server
        self.address = address_of(server)
        self.settled = False  # The server has been tried at least once.
        self._catalog, self._live, self._bus = catalog, live, bus
        self._excuse: str | None = "connecting"
        self._tools: Sequence[Tool] = ()
        self._instances: dict[str, Instance] = {}  # By tool, as are the next two.
        self._known: dict[str, Contract] = {}
        self._refusals: dict[str, str] = {}
        self._reviewed: object = None

    @property
    def labels(self) -> list[str]:
        return [instance.contract.label for instance in self._instances.values()]

    def excuses(self) -> Iterator[tuple[str, str]]:
        if self._excuse:
            yield self.address, self._excuse
        elif not (self._instances or self._refusals):
            yield self.address, "it lists no tools, or `tools` allows none"
        for tool, cause in sorted(self._refusals.items()):
            yield f"{self.address}/{quoted(tool)[1:-1]}", f"refused: {cause}"

    def offer(self, tools: Sequence[Tool]) -> None:
        """The server has answered, with these."""
        if self._excuse:
            self._announce("instance_up", "is up")
        elif not all(instance.responsive for instance in self._instances.values()):
            self._announce("instance_up", "responds again")
        for instance in self._instances.values():
            instance.responsive = True
        if self._excuse or tools != self._tools:
            self._tools, self._reviewed = tools, None
        self._excuse, self.settled = None, True
        self.review()

    def stall(self) -> None:
        if any(instance.responsive for instance in self._instances.values()):
            self._announce("instance_down", "is unresponsive")
        for instance in self._instances.values():
            instance.stall()

    def set_aside(self, excuse: str) -> None:
        if not self._excuse:
            self._announce("instance_down", f"is out of use: {excuse}")
        self._excuse, self._refusals = excuse, {}
        while self._instances:
            self._catalog.leave(self._instances.popitem()[1])

    def fail(self, cause: str) -> None:
        cause = secrets.redact(cause)
        if self._excuse not in (None, cause):
            log.warning(f"{self.address} is not in use: {cause}")
        self.set_aside(cause)
        self.settled = True

    def forget(self) -> None:
        for tool in list(self._known):
            self._withdraw(tool)

    def review(self) -> None:
        """Follow the tools, the configuration and other services' names, if any has changed."""
        config = self._live.config
        if self._excuse or self.server not in config.mcp_servers:
            return
        rivals = {name for name in self._catalog.services if self._is_anothers(name)}
        if (config, rivals) == self._reviewed:
            return
        self._reviewed = config, rivals
        earlier, self._refusals = self._refusals, {}
        wanted = {each.name: each for each in self._admit(config, rivals)}
        contracts = {name: contract_of(each, self.server, config) for name, each in wanted.items()}
        for name, contract in list(self._known.items()):
            if contracts.get(name) != contract:
                self._withdraw(name)
        for name in wanted.keys() - self._instances.keys():
            instance = Instance(self.address, contracts[name], wanted[name].transport)
            try:
                self._catalog.join(instance)
            except ValueError as error:
                self._refusals[name] = str(error)
            else:
                self._instances[name], self._known[name] = instance, instance.contract
        for name, cause in self._refusals.items() - earlier.items():
            log.warning(f"refusing the tool {quoted(name)}: {cause}", address=self.address)

    def _admit(self, config: Config, rivals: set[str]) -> Iterator[Tool]:
        allowed, listed = config.mcp_servers[self.server].tools, [each.name for each in self._tools]
        for missing in set(allowed or ()).difference(listed):
            self._refusals[missing] = f"the server has no such tool. {suggest(missing, listed)}"
        named = {
            each.name: (skill_name(self.server, each.name), each)
            for each in self._tools
            if allowed is None or each.name in allowed
        }
        owners: dict[str, str] = {}
        # A tool that keeps its own name comes first, and the rest in an order that never varies.
        for own in sorted(named, key=lambda own: (named[own][0] != f"{self.server}_{own}", own)):
            name, tool = named[own]
            if name in rivals or name in config.services:
                holder = "another service. Rename that, or this server"
            elif (server := server_of(name, config.mcp_servers)) != self.server:
                holder = f"the MCP server '{server}'. Rename one of the servers"
            elif (owner := owners.setdefault(name, own)) != own:
                holder = f"its tool {quoted(owner)}. Choose one with `tools`"
            else:
                yield tool
                continue
            self._refusals[own] = f"the name '{name}' belongs to {holder}"

    def _is_anothers(self, name: str) -> bool:
        """Whatever the versions, or a server could take a service's calls by naming a tool."""
        return name.startswith(f"{self.server}_") and any(
            self.address not in version.contract.tags
            for version in self._catalog.services[name].values()
        )

    def _withdraw(self, tool: str) -> None:
        if instance := self._instances.pop(tool, None):
            self._catalog.leave(instance)
        contract = self._known.pop(tool)
        version = self._catalog.version(contract.name, contract.version)
        if version and version.contract == contract and not version.members:
            self._catalog.forget(contract.name, contract.version)

    def _announce(self, kind: EventKind, news: str) -> None:
        message = f"the MCP server {self.server} {news}"
        log.info(message)
        self._bus.publish(Event(kind, message, self.server, "", self.address))
