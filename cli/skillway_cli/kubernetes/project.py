"""Turns a whole project into manifests, or says everything that stands in the way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

from skillway import secrets
from skillway.errors import SetupError
from skillway.hints import quoted, suggest
from skillway_cli import review
from skillway_cli.kubernetes import names, router, workloads
from skillway_cli.kubernetes.documents import Manifest
from skillway_cli.kubernetes.services import service_manifests
from skillway_cli.supervisor.planner import Launch
from skillway_router.config.layers import Layers, Loaded


def render_project(
    layers: Layers, targets: Sequence[str], only: Sequence[str], warn: Callable[[str], None]
) -> list[Manifest]:
    # By the project alone, so that everyone renders the same and no one's own secret gets in.
    loaded = replace(layers, environ=router.ENVIRONMENT, for_cluster=True).load()
    plan = review.inspect_project(loaded, targets, runs_here=False)
    report = review.review(plan, loaded)
    for warning in report.warnings:
        warn(f"warning: {warning}")
    launches = [each for each in plan.launches if each.replica == 0]
    errors = [*plan.errors, *report.errors, *_unknown(only, launches)]
    if not (launches or errors or layers.project_file):
        errors.append(review.NO_PROJECT)
    manifests: list[Manifest] = []
    if not only:
        errors += _exposed_webhooks(loaded)
        errors += _unfit_mcp_servers(loaded)
        errors += _unfit_plugins(loaded)
        try:
            manifests += router.router_manifests(loaded)
        except ValueError as error:
            sections = (each for each in ("webhooks", "mcp_servers") if loaded.given.get(each))
            errors.append(
                f"{' or '.join(loaded.origin(each).label for each in sections)}: {error}."
            )
    owners: dict[str, str] = {}
    for launch in (each for each in launches if not only or each.contract.name in only):
        label = launch.contract.label
        try:
            name = names.workload_name(launch.contract)
            if (owner := owners.setdefault(name, label)) != label:
                raise ValueError(
                    f"its Kubernetes name, {name}, is also that of {owner}. Rename one"
                )
            manifests += service_manifests(launch, loaded)
        except ValueError as error:
            errors.append(f"{launch.wish.origin or launch.wish.target}: {label}: {error}.")
    if errors:
        raise SetupError("\n".join(errors))
    return [workloads.within(loaded.config.kubernetes.namespace, each) for each in manifests]


def _unknown(only: Sequence[str], launches: list[Launch]) -> Iterator[str]:
    known = {launch.contract.name for launch in launches}
    for name in sorted(set(only) - known):
        yield f"--only: the project has no service {quoted(name)}. {suggest(name, known)}"


def _exposed_webhooks(loaded: Loaded) -> Iterator[str]:
    for position, hook in enumerate(loaded.config.webhooks):
        if hook.url:
            where = loaded.origin("webhooks", position, "url").label
            yield f"{where}: a webhook's URL is a secret, so not for a ConfigMap. Use `url_env`."


def _unfit_mcp_servers(loaded: Loaded) -> Iterator[str]:
    for name, server in loaded.config.mcp_servers.items():
        where = f"{loaded.origin('mcp_servers', name).label}: the MCP server '{name}'"
        if not server.url:
            yield (
                f"{where} is a `command`, which would run in the router's pod, beside its keys and "
                "without its program. Deploy the server by itself, and give its `url`."
            )
        elif key := secrets.find_in(dict(parse_qsl(urlsplit(server.url).query))):
            yield f"{where} has {quoted(key)} in its URL, so not for a ConfigMap. Use `token_env`."


def _unfit_plugins(loaded: Loaded) -> Iterator[str]:
    for name, entry in loaded.config.plugins.items():
        where = f"{loaded.origin('plugins', name).label}: the plugin '{name}'"
        if not loaded.config.kubernetes.router.image:
            yield f"{where} is not in Skillway's image. Give your own as kubernetes.router.image."
        elif entry.path and not entry.path.is_absolute():
            yield f"{where} has a relative `path`. Install it in the image, or give its path there."
        elif key := secrets.find_in(entry.settings):
            yield f"{where} has {quoted(key)} among its settings, so not for a ConfigMap."
