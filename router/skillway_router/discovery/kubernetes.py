"""Instances from the EndpointSlices of the router's own namespace."""

import asyncio
import contextlib
import random
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from dataclasses import replace
from typing import Any

import lightkube
import structlog
from lightkube.operators import exists
from lightkube.resources.discovery_v1 import EndpointSlice

from skillway.contract import full_version
from skillway.errors import SetupError
from skillway.wire import addresses
from skillway_router.discovery.labels import PORT_NAME, SERVICE_LABEL, VERSION_LABEL
from skillway_router.discovery.source import Sighting, Sightings, key_of, pass_through

# A watch that has gone mute looks just like a quiet one, so none is trusted for longer.
RELIST_INTERVAL = 30.0
FIRST_DELAY, LONGEST_DELAY = 0.25, 4.0

log = structlog.get_logger()


class EndpointSlices:
    def __init__(self, relist_interval: float = RELIST_INTERVAL) -> None:
        try:
            self._cluster = lightkube.KubeConfig.from_env().get()
        except lightkube.ConfigError as error:
            raise SetupError(
                f"discovery.kubernetes needs a pod's service account, or KUBECONFIG: {error}."
            ) from None
        self._relist_interval = relist_interval

    async def watch(self) -> AsyncIterator[Sightings]:
        delay, trouble = FIRST_DELAY, None
        while True:
            try:
                async with contextlib.aclosing(self._list_and_watch()) as updates:
                    async for slices in updates:
                        if trouble:
                            log.info("the Kubernetes API answers")
                        trouble = None
                        yield read_slices(slices)
                delay = FIRST_DELAY
            except Exception as error:  # Whatever it is, calls must go on with what is known.
                if (cause := f"{type(error).__name__}: {error}") != trouble:
                    log.warning(f"cannot watch EndpointSlices, so the last ones stay: {cause}")
                trouble = cause
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, LONGEST_DELAY)

    async def _list_and_watch(self) -> AsyncGenerator[Iterable[EndpointSlice], None]:
        # A new connection each time, since the old one may be what went mute.
        async with lightkube.AsyncClient(self._cluster, trust_env=False) as client:
            wanted: dict[str, Any] = {"namespace": client.namespace}
            wanted["labels"] = {SERVICE_LABEL: exists()}
            listing = client.list(EndpointSlice, **wanted)
            slices = {_name(each): each async for each in listing}
            yield slices.values()
            wanted["resource_version"] = listing.resourceVersion
            events = aiter(client.watch(EndpointSlice, **wanted))
            until = asyncio.get_running_loop().time() + self._relist_interval
            while True:
                try:
                    async with asyncio.timeout_at(until):
                        kind, changed = await anext(events)
                except TimeoutError:
                    return
                if kind == "DELETED":
                    slices.pop(_name(changed), None)
                else:
                    slices[_name(changed)] = changed
                yield slices.values()


def _name(each: EndpointSlice) -> str:
    return each.metadata.name or "" if each.metadata else ""


def read_slices(slices: Iterable[EndpointSlice]) -> Sightings:
    """A pod may be in several slices: while it moves between two, or once for each IP family."""
    pods: dict[str, tuple[str, Sighting]] = {}
    for each in sorted(slices, key=lambda each: each.addressType):  # IPv4 first.
        for pod, address, sighting in _endpoints(each):
            if pod not in pods or (pods[pod][1].leaving and not sighting.leaving):
                pods[pod] = address, sighting
    return dict(sorted(pods.values(), key=lambda found: not found[1].leaving))


def _endpoints(each: EndpointSlice) -> Iterator[tuple[str, str, Sighting]]:
    labels = (each.metadata and each.metadata.labels) or {}
    ports = each.ports or []
    port = next((p.port for p in ports if p.name == PORT_NAME or len(ports) == 1), None)
    version = labels.get(VERSION_LABEL, "")
    with contextlib.suppress(ValueError):
        version = full_version(version)
    name = labels.get(SERVICE_LABEL, "")
    # A full name is a gRPC service's own, since a skill's has no dot.
    is_foreign = "." in name
    expected = (
        pass_through(name, version or "1.0.0")
        if is_foreign
        else Sighting(frozenset([name]), version)
    )
    for endpoint in (each.endpoints or []) if port else []:
        state = endpoint.conditions
        is_ready = not state or state.ready is not False  # Unknown means ready, by the API's rule.
        is_leaving = bool(state and state.terminating)
        if state and is_leaving:
            is_ready = state.serving is not False
        if is_ready and port:
            address = key_of(addresses.join(endpoint.addresses[0], port), expected)
            pod = endpoint.targetRef and endpoint.targetRef.uid
            yield (
                key_of(f"{pod}:{port}", expected) if pod else address,
                address,
                replace(expected, leaving=is_leaving),
            )
