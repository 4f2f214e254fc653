"""This machine's addresses and ports."""

import errno
import socket
from ipaddress import IPv4Address, IPv4Interface

import ifaddr

from nreal_observer.calibration.errors import UserError, os_reason

LOOPBACK = "127.0.0.1"
ANY_ADDRESS = "0.0.0.0"


def interfaces() -> list[IPv4Interface]:
    return [
        IPv4Interface(f"{address.ip}/{address.network_prefix}")
        for adapter in ifaddr.get_adapters()
        for address in adapter.ips
        if address.is_IPv4
    ]


def network_addresses() -> list[str]:
    """The addresses that another device could reach."""
    return [str(own.ip) for own in interfaces() if not own.ip.is_loopback and not own.ip.is_link_local]


def is_loopback(address: str) -> bool:
    return IPv4Address(address).is_loopback


def addresses_facing(asker: str) -> list[str]:
    """Our addresses that reach the asker, best first."""
    # A shared subnet beats the routing table, which a VPN may have taken over.
    neighbours = [own for own in interfaces() if IPv4Address(asker) in own.network]
    if neighbours:
        return [str(own.ip) for own in sorted(neighbours, key=lambda own: -own.network.prefixlen)]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((asker, 9))  # only looks the route up; nothing is sent
        return [probe.getsockname()[0]]


def bind_error(error: Exception, address: str, port: int, option: str) -> UserError:
    code = getattr(error, "errno", None)
    if code == errno.EADDRINUSE:
        return UserError(
            f"Port {port} is in use, perhaps by another nreal-observer or by Nreal's own server. "
            f"Stop that program, or choose another port with {option}."
        )
    if code == errno.EADDRNOTAVAIL:
        known = ", ".join([*network_addresses(), LOOPBACK])
        return UserError(f"--bind {address} is not an address of this machine. Use one of: {known}.")
    return UserError(f"Port {port} cannot be opened ({os_reason(error)}). Choose another port with {option}.")


def listen_tcp(address: str, port: int, option: str) -> socket.socket:
    try:
        return socket.create_server((address, port), backlog=64)
    except OSError as error:
        raise bind_error(error, address, port, option) from None
