"""Checks that a service with TLS lets in the router and nobody else."""

import contextlib

import grpc

from skillway.v1.service_pb2 import DescribeResponse
from skillway.wire import tls
from skillway_cli.conformance import basics, methods
from skillway_cli.conformance.report import Report
from skillway_cli.conformance.subject import Subject

_REFUSALS = {
    grpc.StatusCode.UNAVAILABLE,  # The handshake failed.
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED,
}
_NO_CERTIFICATE, _SERVICE_CERTIFICATE = "caller with no certificate", "caller that is a service"


async def check_strangers(
    subject: Subject, described: DescribeResponse, report: Report, *, may_call: bool
) -> None:
    async def check(name: str, credentials: grpc.ChannelCredentials, fix: str) -> None:
        async with subject.dial(credentials) as channel:
            opened = await _open_methods(subject, channel, described, may_call=may_call)
        fault = f"It may use {', '.join(opened)}, and so act as any user. {fix}"
        report.judge(name, fault if opened else None)

    if not subject.router_certificate:
        report.skipped("mutual TLS", "The configuration has no `tls.router`.")
        return
    if not may_call:
        why = "A service that let one in might run. To allow calls, give --input."
        report.skipped("calls by others than the router", why)
    anonymous = grpc.ssl_channel_credentials(subject.router_certificate.current().authorities)
    await check(_NO_CERTIFICATE, anonymous, "Require a client certificate that ca.crt vouches for.")
    if not subject.service_certificate:
        report.skipped(_SERVICE_CERTIFICATE, "The configuration has no `tls.service`.")
        return
    await check(
        _SERVICE_CERTIFICATE,
        subject.service_certificate.for_channel(),
        f"On every method, accept only a certificate with the DNS name {tls.ROUTER_NAME}.",
    )


async def _open_methods(
    subject: Subject, channel: grpc.aio.Channel, described: DescribeResponse, *, may_call: bool
) -> list[str]:
    """Each is tried, since a guard on unary calls often misses streams."""
    opened = []
    with contextlib.suppress(grpc.aio.AioRpcError):
        await basics.describe(subject, channel)
        opened.append("Describe")
    for method in methods.plain_methods(subject, channel, described) if may_call else ():
        answer = await method.call(methods.MALFORMED)
        if answer.code not in {*_REFUSALS, grpc.StatusCode.UNIMPLEMENTED}:
            opened.append(method.name)
    if described.serves_link:
        with contextlib.suppress(ConnectionError):
            async with methods.link_method(subject, channel) as link:
                opened.append(link.name)
    return opened
