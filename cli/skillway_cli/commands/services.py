"""`skillway list` and `skillway describe`."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Annotated

import typer

from skillway.admin import Admin
from skillway.contract import Contract, JsonSchema
from skillway.errors import SetupError
from skillway.hints import sketch
from skillway.v1 import directory_pb2 as pb
from skillway_cli import output
from skillway_cli.commands import options


def list_(router: options.RouterAddress = None, as_json: options.AsJson = False) -> None:
    """List the services, their versions, and why any of them gets no traffic."""
    listing = Admin(options.find_router(router)).services()
    if as_json:
        output.print_message(listing)
        return
    rows = [
        (
            service.name,
            version.contract.version,
            f"{version.share:.0%}",
            _count_instances(version),
            "; ".join(version.notes),
        )
        for service in listing.services
        for version in service.versions
    ]
    if rows:
        output.print_table(("SERVICE", "VERSION", "TRAFFIC", "INSTANCES", "NOTES"), rows)
    else:
        output.say("No service is running. Start one with `skillway serve PATH --router ADDRESS`.")
    for unused in listing.unused:
        output.say(f"{unused.address} is not in use: {unused.reason}")


def describe(
    name: Annotated[str, typer.Argument(help="The service, or with --mermaid a workflow's file.")],
    router: options.RouterAddress = None,
    as_json: options.AsJson = False,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Draw a workflow.")] = False,
) -> None:
    """Show a service's contract and instances."""
    if mermaid:
        if as_json:
            raise SetupError("Give --mermaid or --json, not both.")
        output.say(_diagram(name, router))
        return
    service = Admin(options.find_router(router)).describe(name)
    if as_json:
        output.print_message(service)
    else:
        output.say("\n\n".join("\n".join(_describe(each, service)) for each in service.versions))


def _diagram(name: str, router: str | None) -> str:
    """Of a file's workflow, or of the running version that gets the most calls."""
    from skillway.config.service_files import is_yaml
    from skillway.host.loader import split_target

    if is_yaml(split_target(name)[0]):
        from skillway_agents.definitions import load_definitions

        diagrams = [each.contract.diagram for each in load_definitions(name).values()]
    else:
        versions = Admin(options.find_router(router)).describe(name).versions
        diagrams = [each.contract.diagram for each in sorted(versions, key=lambda it: -it.share)]
    if not any(diagrams):
        raise SetupError(f"{name} is not a workflow, so it has no steps to draw.")
    return next(filter(None, diagrams))


def _state(instance: pb.InstanceStatus) -> str:
    return pb.InstanceState.Name(instance.state).removeprefix("INSTANCE_STATE_").lower()


def _count_instances(version: pb.VersionStatus) -> str:
    states = Counter(map(_state, version.instances))
    return ", ".join(f"{count} {state}" for state, count in states.items()) or "none"


def _describe(version: pb.VersionStatus, service: pb.ServiceStatus) -> Iterator[str]:
    contract = Contract.from_proto(version.contract)
    kind = contract.kind.replace("_", "-")
    yield f"{contract.label} ({kind}, {contract.effects.name}, {version.share:.0%} of traffic)"
    yield from (f"  {line}".rstrip() for line in contract.description.splitlines())
    facts = {
        "tags": ", ".join(contract.tags),
        "rpc": contract.rpc,
        "uses": ", ".join(contract.uses),
        "fallback": ", ".join(service.fallback),
        "timeout": f"{contract.timeout:g} s" if contract.timeout else "",
        "max_concurrency": str(contract.max_concurrency),
        "notes": "; ".join(version.notes),
    }
    yield from (f"{name}: {value}" for name, value in facts.items() if value)
    for title, schema in (("input", contract.input_schema), ("output", contract.output_schema)):
        if not contract.passes_through:
            yield f"{title}:"
            yield from (f"  {line}" for line in _fields(schema))
    yield "instances:" if version.instances else "instances: none"
    for instance in version.instances:
        yield f"  {instance.address}  {_state(instance)}, {instance.in_flight} in flight"
        yield from (
            f"    {name} = {value:g}" for name, value in sorted(instance.report.metrics.items())
        )


def _fields(schema: JsonSchema) -> Iterator[str]:
    if not schema.get("properties"):
        yield "no fields" if schema.get("additionalProperties") is False else sketch(schema)
    for name, field in schema.get("properties", {}).items():
        field = field if isinstance(field, dict) else {}
        default = (
            f" = {json.dumps(field['default'], ensure_ascii=False)}" if "default" in field else ""
        )
        optional = "" if default or name in schema.get("required", ()) else " (optional)"
        yield f"{name}: {sketch(field)}{default}{optional}  {field.get('description', '')}".rstrip()
