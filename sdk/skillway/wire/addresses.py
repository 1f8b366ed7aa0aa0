"""Addresses, and the rule that nothing unguarded listens beyond loopback."""

import ipaddress
import os
import re
import socket
from collections.abc import Sequence

from skillway.errors import SetupError
from skillway.hints import quoted

LOOPBACK = "127.0.0.1"
EVERYWHERE = ("0.0.0.0", "::")
DEFAULT_PORT = 7400
ROUTER_VARIABLE = "SKILLWAY_ROUTER"


def default_router() -> str:
    return os.environ.get(ROUTER_VARIABLE) or join(LOOPBACK, DEFAULT_PORT)


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]{1,253})):(\d{1,5})", address, re.ASCII)
    if not match or not 0 < int(match[3]) < 65536:
        raise ValueError(f"{quoted(address)} is not an address: write host:port, as 127.0.0.1:7400")
    return match[1] or match[2], int(match[3])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_exposure(host: str, missing: Sequence[str]) -> None:
    """`missing` is what must still be set before anything beyond this machine is let in."""
    if missing and not is_loopback(host):
        raise SetupError(
            f"Refusing to listen on {host}: with no authentication and TLS, anyone who could "
            f"reach it could make or read calls. Set {', and '.join(missing)}; "
            f"`skillway keys` makes the files. Or listen on {LOOPBACK}."
        )


def listen(host: str, port: int, *, flag: str = "--port") -> socket.socket:
    """Open a listening socket that shares its port with nobody. Port 0 takes a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise port_error(host, port, os.strerror(error.errno or 0), flag=flag) from error


def port_error(host: str, port: int, cause: str, *, flag: str = "--port") -> SetupError:
    return SetupError(
        f"Cannot listen on {join(host, port)}: {cause.lower()}. "
        f"Stop what is using the port, or choose another with {flag}."
    )
