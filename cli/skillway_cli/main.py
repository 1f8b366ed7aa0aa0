"""Gathers the commands. Each imports what it needs when it runs, so that `call` starts quickly."""

import io
import sys

import typer

from skillway.errors import MeshError, SkillwayError
from skillway_cli import output
from skillway_cli.commands import (
    call,
    chat,
    config,
    demo,
    events,
    init,
    k8s,
    keys,
    logs,
    mcp,
    plugins,
    proto,
    rollout,
    running,
    runs,
    services,
    validate,
)

app = typer.Typer(
    help="A gRPC mesh for AI skills and agents.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(running.dev)
app.command()(running.router)
app.command()(running.serve)
app.command()(call.call)
app.command()(chat.chat)
app.command()(mcp.mcp)
app.command("list")(services.list_)
app.command()(services.describe)
app.add_typer(rollout.app, name="rollout")
app.add_typer(runs.app, name="runs")
app.command()(rollout.disable)
app.command()(rollout.enable)
app.command()(events.events)
app.command()(logs.logs)
app.command()(proto.proto)
app.command()(keys.keys)
app.command()(keys.token)
app.add_typer(k8s.app, name="k8s")
app.command()(validate.validate)
app.command()(plugins.plugins)
app.command()(config.config)
app.command()(init.init)
app.command()(demo.demo)


def main() -> None:
    # In a locale that cannot spell every answer.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="skillway")
    except SkillwayError as error:
        output.complain(f"{error.reason}: {error}" if isinstance(error, MeshError) else str(error))
        sys.exit(1)
