"""`skillway events`."""

from typing import Annotated

import typer

from skillway.admin import Admin
from skillway_cli import output
from skillway_cli.commands import options
from skillway_cli.rollout_view import event_line


def events(
    name: Annotated[str, typer.Argument(help="One service. By default, all.")] = "",
    router: options.RouterAddress = None,
    as_json: options.AsJson = False,
) -> None:
    """Follow what happens: instances, breakers, fallbacks, timeouts and rollouts."""
    for event in Admin(options.find_router(router)).events(name):
        if as_json:
            output.print_message(event, indent=None)
        else:
            if event.missed:
                output.note(f"({event.missed:,} events came too fast, and were missed)")
            output.say(event_line(event))
