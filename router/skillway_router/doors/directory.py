"""`skillway.v1.Directory`, which shows what is running and why it does or does not get calls."""

import asyncio
from collections.abc import Iterator

from skillway.v1 import directory_pb2 as pb
from skillway.v1.contract_pb2 import Effects
from skillway.v1.directory_pb2_grpc import DirectoryServicer
from skillway.v1.service_pb2 import DescribeRequest
from skillway.wire import failures
from skillway.wire.endpoints import RpcContext
from skillway_router.access.identity import ADMIN, CALL, Identity
from skillway_router.access.tokens import Authenticator
from skillway_router.doors.metadata import identify
from skillway_router.fleet import methods
from skillway_router.fleet.fleet import Fleet
from skillway_router.fleet.instance import Instance
from skillway_router.fleet.version import Version
from skillway_router.mcp.servers import McpServers
from skillway_router.plugins.host import Plugins
from skillway_router.routing import choice
from skillway_router.routing.dispatcher import Dispatcher
from skillway_router.routing.mesh import Mesh


class DirectoryDoor(DirectoryServicer):
    def __init__(
        self,
        dispatcher: Dispatcher,
        fleet: Fleet,
        mcp_servers: McpServers,
        plugins: Plugins,
        authenticator: Authenticator,
    ) -> None:
        self._authenticator = authenticator
        self._dispatcher = dispatcher
        self._fleet = fleet
        self._mcp_servers = mcp_servers
        self._plugins = plugins

    @failures.as_status
    async def ListServices(
        self, request: pb.ListServicesRequest, context: RpcContext
    ) -> pb.ListServicesResponse:
        identity, mesh = await identify(context, self._authenticator), self._dispatcher.mesh
        names = sorted(filter(identity.may_see, mesh.catalog.services))
        excuses = [(each.address, each.excuse) for _, each in sorted(self._fleet.contacts.items())]
        return pb.ListServicesResponse(
            services=[_service_status(name, mesh, identity) for name in names],
            unused=[
                pb.UnusedAddress(address=address, reason=excuse)
                for address, excuse in (*excuses, *self._mcp_servers.excuses())
                if excuse and ADMIN in identity.scopes
            ],
            runs_in_flight=self._dispatcher.runs_in_flight,
            plugins=self._plugins.statuses() if ADMIN in identity.scopes else (),
        )

    @failures.as_status
    async def DescribeService(
        self, request: pb.DescribeServiceRequest, context: RpcContext
    ) -> pb.ServiceStatus:
        identity, mesh = await identify(context, self._authenticator), self._dispatcher.mesh
        if not identity.may_see(request.name):
            raise identity.lacks(f"{CALL}:{request.name}", ADMIN)
        mesh.catalog.find_stable(request.name, identity.may_see)
        versions = mesh.catalog.services[request.name]
        status = _service_status(request.name, mesh, identity)
        instances = (each for version in versions.values() for each in version.instances)
        entries = (each for version in status.versions for each in version.instances)
        # An instance may fail to answer, or go: then gRPC cancels the call as its channel closes.
        await asyncio.gather(*map(_add_report, instances, entries), return_exceptions=True)
        return status


async def _add_report(instance: Instance, entry: pb.InstanceStatus) -> None:
    if instance.stub:
        entry.report.CopyFrom((await instance.stub.Describe(DescribeRequest(), timeout=1)).report)


def _service_status(name: str, mesh: Mesh, identity: Identity) -> pb.ServiceStatus:
    catalog, route = mesh.catalog, mesh.config.route(name)
    shares = choice.shares(name, mesh)
    return pb.ServiceStatus(
        name=name,
        fallback=route.fallback,
        may_call=identity.may(CALL, name),
        versions=[
            pb.VersionStatus(
                contract=version.contract.to_proto(),
                stable=version is catalog.stable(name),
                share=shares.get(version, 0),
                notes=list(_notes(version, shares.get(version, 0), mesh)),
                instances=map(_instance_status, version.instances),
                total_effects=Effects.ValueType(catalog.effects(version)),
            )
            for version in catalog.services[name].values()
        ],
    )


def _notes(version: Version, share: float, mesh: Mesh) -> Iterator[str]:
    catalog, weights = mesh.catalog, mesh.weights(version.name)
    judge = mesh.traffic.judges.get(version.name)
    stable = catalog.stable(version.name)
    if version.cycle:
        yield f"refused, as its uses form a cycle: {version.cycle}"
    elif version.disabled:
        yield "disabled by an operator"
    elif not version.instances:
        yield "no instance is ready"
    elif version.rolled_back and not share:
        yield "pinned calls only: it was rolled back"
    elif version is not stable and version is catalog.acting_stable(version.name):
        yield f"standing in for {stable.number}, which can take no calls"
    elif judge and judge.rollout.candidate == version.number:
        yield f"the candidate of a rollout, which is {judge.rollout.phase.replace('_', ' ')}"
    elif not share and not stable.instances and (breaks := catalog.breaks(stable, version)):
        yield f"cannot stand in for {stable.number}: {breaks[0]}"
    elif not share and weights:
        yield "pinned calls only: the route gives it no weight"
    elif not share:
        yield f"pinned calls only: {stable.number} is stable, and the route has no weights"
    for name in version.contract.uses:
        if name not in catalog.services:
            yield f"uses '{name}', which is not running"
    if version is stable and version.contract.passes_through:
        contracts = (each.contract for each in catalog.services[version.name].values())
        for key in methods.strays(mesh.config.route(version.name).effects, contracts):
            yield f"nothing is repeated, as the route's effects name '{key}', which is no method"
    if version is stable:
        for number in sorted(weights.keys() - catalog.services[version.name].keys()):
            yield f"also takes the weight of {number}, which is not running"


def _instance_status(instance: Instance) -> pb.InstanceStatus:
    state = pb.INSTANCE_STATE_RESTING if instance.breaker.resting else pb.INSTANCE_STATE_READY
    return pb.InstanceStatus(
        address=instance.address,
        state=state if instance.responsive else pb.INSTANCE_STATE_UNRESPONSIVE,
        in_flight=instance.gate.load,
    )
