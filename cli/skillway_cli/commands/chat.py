"""`skillway chat`."""

import contextlib
import sys
import uuid
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from skillway import Admin, Client, Contract, MeshError
from skillway.calls import CallOptions
from skillway.contract import CONVERSATION
from skillway.errors import SetupError, UnknownService
from skillway_cli import output
from skillway_cli.assignments import parse_assignments
from skillway_cli.commands import options


def chat(
    agent: Annotated[str, typer.Argument(help="The agent.")],
    input: Annotated[
        list[str] | None, typer.Argument(help="Other inputs for every turn, as for `call`.")
    ] = None,
    conversation: Annotated[str | None, typer.Option(help="Go on with this one.")] = None,
    timeout: Annotated[str | None, typer.Option(help="For each turn, such as 90s.")] = None,
    router: options.RouterAddress = None,
) -> None:
    """Talk to an agent, a line a turn. Ctrl-C cancels the turn, and Ctrl-D ends the chat."""
    from skillway_cli.turn_view import TurnView

    address, fields = options.find_router(router), parse_assignments(input or ())
    contract = _stable_contract(Admin(address), agent)
    if conversation and not contract.converses:
        raise SetupError(f"'{agent}' has no `conversation` input. Leave out --conversation.")
    conversation = conversation or uuid.uuid4().hex[:16]
    call_options = CallOptions(timeout=options.seconds(timeout), sticky_key=conversation)
    if contract.converses:
        fields.setdefault(CONVERSATION, conversation)
        output.note(f"{contract.label}. To come back: --conversation {fields[CONVERSATION]}")
    else:
        output.note(f"{contract.label} keeps no conversation, so each turn stands alone.")
    if not (text_field := _text_field(contract, fields)):
        output.note(f"Type each turn as a JSON object. `skillway describe {agent}` has the fields.")

    has_failed = False
    with Client(address) as client:
        for line in _lines():
            view = TurnView(contract.output_schema)
            try:
                said = {text_field: line} if text_field else _object(line)
                with view, client.stream(agent, fields | said, **call_options) as events:
                    for event in events:
                        view.show(event)
                    view.conclude(events.reply)
            except KeyboardInterrupt:
                output.note("[cancelled]")
            except (MeshError, SetupError) as error:
                reason = f"{error.reason}: " if isinstance(error, MeshError) else ""
                output.complain(f"{reason}{error}")
                has_failed = True
    if has_failed and not sys.stdin.isatty():
        raise typer.Exit(1)


def _stable_contract(admin: Admin, name: str) -> Contract:
    if not (versions := admin.describe(name).versions):
        raise UnknownService(f"No version of '{name}' is running. Start one.")
    return Contract.from_proto(max(versions, key=lambda each: each.stable).contract)


def _text_field(contract: Contract, given: dict[str, Any]) -> str | None:
    """The input that a typed line fills: the one that is missing, or else `message`."""
    schemas = contract.input_schema.get("properties", {})
    free = [name for name in schemas if name not in given]
    missing = [name for name in contract.input_schema.get("required", ()) if name not in given]
    match missing or (["message"] if "message" in free else free):
        case [name] if isinstance(schema := schemas.get(name), dict):
            kinds = (each.get("type", "") for each in schema.get("anyOf", [schema]))
            return str(name) if any("string" in kind for kind in kinds) else None
    return None


def _object(line: str) -> dict[str, Any]:
    if not line.startswith("{"):  # Or the line could name a file to read.
        raise SetupError('This agent takes a JSON object, such as {"name": "value"}.')
    return parse_assignments([line])


def _lines() -> Iterator[str]:
    is_typed = sys.stdin.isatty()
    if is_typed:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  With it, `input` has editing and history.
    while True:
        try:
            line = input("> " if is_typed and sys.stdout.isatty() else "")
        except EOFError:
            return
        except UnicodeDecodeError:
            raise SetupError("The input is not UTF-8. Convert it first.") from None
        except KeyboardInterrupt:
            if not is_typed:
                raise
            output.note("\nCtrl-D ends the chat.")
        else:
            if line := line.strip():
                yield line
