"""Runs the checks in order, going on past a fault wherever it can."""

from typing import Any

import grpc

from skillway.v1.service_pb2 import DescribeResponse
from skillway_cli.conformance import basics, contracts, methods
from skillway_cli.conformance.calls import Calls
from skillway_cli.conformance.report import Report
from skillway_cli.conformance.strangers import check_strangers
from skillway_cli.conformance.subject import Subject

_REST = "every other check"


async def examine(subject: Subject, given: dict[str, Any] | None) -> Report:
    """With an input `given`, the service is run whatever its effects."""
    report = Report(subject.address)
    async with subject.dial_as_router() as channel:
        if described := await _meet(subject, channel, report):
            await _check_service(subject, channel, described, given, report)
    return report


async def _meet(
    subject: Subject, channel: grpc.aio.Channel, report: Report
) -> DescribeResponse | None:
    fault = await basics.connection_fault(subject, channel)
    report.judge("connection", fault)
    if fault:
        report.skipped(_REST, "They need a connection.")
        return None
    report.judge("health", await basics.health_fault(subject, channel))
    try:
        described = await basics.describe(subject, channel)
    except grpc.aio.AioRpcError as error:
        report.broken("Describe", basics.describe_fault(error))
        report.skipped(_REST, "They need its contract.")
        return None
    report.passed("Describe")
    return described


async def _check_service(
    subject: Subject,
    channel: grpc.aio.Channel,
    described: DescribeResponse,
    given: dict[str, Any] | None,
    report: Report,
) -> None:
    reading = contracts.read_contract(described.contract)
    calls = Calls(reading, given, subject.limits, report)
    if not reading.faults.keys() & {"name", "version"}:
        report.service = reading.contract.label
    report.judge("contract", *reading.faults.values(), *contracts.dependency_faults(described))

    if described.serves_link:
        report.skipped("large messages", "A router sends them in pieces, on its link.")
    else:
        report.judge("large messages", await basics.size_fault(subject, channel))
    # Before the calls, after which a service that has crashed would seem to refuse everyone.
    await check_strangers(subject, described, report, may_call=calls.allowed)
    for method in methods.plain_methods(subject, channel, described):
        await calls.check(method)
    if described.serves_link:
        await _check_link(subject, channel, calls, report)
    report.judge("same contract afterwards", await basics.constancy_fault(subject, described))


async def _check_link(
    subject: Subject, channel: grpc.aio.Channel, calls: Calls, report: Report
) -> None:
    try:
        async with methods.link_method(subject, channel) as link:
            report.passed("Link")
            await calls.check(link)
    except ConnectionError:
        report.broken(
            "Link",
            "Describe sets `serves_link`, but Link does not answer a `hello` with its own. "
            "Implement it as link.proto says, or unset that.",
        )
