"""`skillway config`."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from skillway import secrets
from skillway_cli import output
from skillway_cli.commands import options
from skillway_cli.commands.options import AsJson, ConfigFile, Data, Host, HttpPort, Port


def config(
    config: ConfigFile = None,
    host: Host = None,
    port: Port = None,
    http_port: HttpPort = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Show each setting's value, and where it came from."""
    layers, _ = options.project(None, config, host=host, port=port, http_port=http_port, data=data)
    loaded = layers.load()
    settings = {
        ".".join(path): {
            "value": _without_secrets(path, value),
            "source": loaded.origin(*path).label,
        }
        for path, value in _leaves(loaded.config.model_dump(mode="json"), ())
    }
    if as_json:
        output.print_json(settings)
    else:
        rows = ((key, _show(each["value"]), each["source"]) for key, each in settings.items())
        output.print_table(("SETTING", "VALUE", "FROM"), rows)


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict) and value and path[-1:] != ("weights",):
        for key, member in value.items():
            yield from _leaves(member, (*path, key))
    else:
        yield path, value


def _without_secrets(path: tuple[str, ...], value: Any) -> Any:
    if path == ("store",) and value:
        return re.sub(r"(?<=password=)[^&]*|(?<=:)[^/].*(?=@)", secrets.MASK, value)
    if path == ("webhooks",):  # Past its host, such a URL is usually a secret.
        return [hook | {"url": hook["url"] and _host_only(hook["url"])} for hook in value]
    if path[0] == "mcp_servers" and path[2:] == ("url",) and value:
        return _host_only(value)
    if path[0] == "mcp_servers" and path[2:] == ("command",) and value:
        return [value[0], *(secrets.MASK for _ in value[1:])]  # Any argument may be a key.
    if path[2:3] != ("settings",):
        return value
    if any(map(secrets.is_secret_name, path[3:])):
        return secrets.MASK
    secrets.remember({path[-1]: value})
    return json.loads(secrets.redact(json.dumps(value, ensure_ascii=False)))


def _host_only(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}/{secrets.MASK}"


def _show(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
