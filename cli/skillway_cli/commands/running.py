"""The commands that run until they are stopped: `dev`, `router` and `serve`."""

from typing import Annotated

import typer

from skillway_cli.commands import options
from skillway_cli.commands.options import ConfigFile, Data, Host, HttpPort, Paths, Port


def dev(
    paths: Paths = None,
    config: ConfigFile = None,
    host: Host = None,
    port: Port = None,
    http_port: HttpPort = None,
    data: Data = None,
    browse: Annotated[bool, typer.Option("--open", help="Open the console in a browser.")] = False,
    # For `skillway.testing`: run only what is named, never reload, and fail if anything does.
    testing: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run a router and one process for each service, and reload them when you save."""
    from skillway_cli.launch import run_dev

    layers, targets = options.project(
        paths, config, search=not testing, host=host, port=port, http_port=http_port, data=data
    )
    run_dev(layers, targets, testing=testing, browse=browse)


def router(
    config: ConfigFile = None,
    host: Host = None,
    port: Port = None,
    http_port: HttpPort = None,
    data: Data = None,
) -> None:
    """Run a router alone. It finds services by its configuration, or as they register."""
    from skillway_cli.launch import run_router

    run_router(
        options.project(None, config, host=host, port=port, http_port=http_port, data=data)[0]
    )


def serve(
    path: Annotated[
        str, typer.Argument(help="A file, PATH:NAME, a module, or a name in the project file.")
    ],
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port. By default, any.")] = 0,
    host: Host = None,
    router: options.RouterAddress = None,
    config: ConfigFile = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="A setting, as name=text or name:=JSON.")
    ] = None,
) -> None:
    """Run one service. With --router, it registers there."""
    from skillway.host.server import Placement
    from skillway.wire.router_target import RouterTarget
    from skillway_cli.assignments import parse_assignments
    from skillway_cli.supervisor import child, wishes

    loaded = options.project(None, config)[0].load()
    wish = wishes.one_wish(path, loaded)
    placement = Placement(
        host or loaded.config.host,
        port,
        RouterTarget(router) if router else None,
        loaded.config.drain_timeout,
        loaded.tls_folder("service"),
        loaded.config.health_port,
    )
    values = wish.settings | parse_assignments(settings or ())
    level = wish.log_level or loaded.config.log_level
    child.serve(wish.target, wish.name, values, placement, level)
