"""`skillway mcp`."""

import signal

from skillway_cli.commands import options


def mcp(router: options.RouterAddress = None) -> None:
    """Offer the services that you may call as MCP tools, on standard input and output."""
    import asyncio

    from skillway.gateway import mcp_sdk
    from skillway.gateway.remote import RemoteRouter
    from skillway.wire.router_target import RouterTarget

    target = RouterTarget(options.find_router(router))
    # A bad token or CA file fails now, where a host shows why its server did not start.
    target.metadata()
    target.credentials()
    mcp_sdk.load("skillway.gateway.mcp")
    from skillway.gateway.mcp import McpDoor

    async def serve() -> None:
        backend = RemoteRouter(target)
        try:
            await McpDoor(backend).serve_stdio()
        finally:
            await backend.close()

    # Python would wait for the thread that reads standard input. The router cancels what is left.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve())
