"""Tells the public internet's addresses from all others."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Network = IPv4Network | IPv6Network

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_CARRY_IPV4 = (IPv6Network("::ffff:0:0/96"), IPv6Network("64:ff9b::/96"))  # Mapped, and NAT64.
# What `is_global` lets through, in some or all releases of Python.
_NOT_PUBLIC = (
    ip_network("168.63.129.16/32"),  # Azure's host agent.
    ip_network("192.0.0.0/24"),  # Protocol assignments.
    ip_network("192.88.99.0/24"),  # 6to4 relays.
    ip_network("224.0.0.0/4"),  # Multicast.
    ip_network("2002::/16"),  # 6to4, which tunnels to any IPv4 address.
    ip_network("3fff::/20"),  # Documentation.
)


def is_reachable(text: str, allowed: Iterable[Network] = ()) -> bool:
    """Whether an IP address is public, or in one of the `allowed` networks."""
    address = ip_address(text)
    if any(address in network for network in _CARRY_IPV4):
        address = IPv4Address(address.packed[-4:])
    if any(address in network for network in allowed):
        return True
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)
