"""Finds this machine's network addresses, and opens its ports."""

import errno
import re
import socket
import sys
from ipaddress import IPv4Address, IPv4Interface

import ifaddr

from nreal_observer.calibration.base.errors import UserError, os_reason

LOOPBACK = "127.0.0.1"
ANY_ADDRESS = "0.0.0.0"


VPN = re.compile(r"^(u?tun|tap|wg|ppp|ipsec|zt)|vpn|tailscale|wireguard|wintun|zerotier|anyconnect|nordlynx", re.I)
VIRTUAL = re.compile(r"^(docker|br-|virbr|veth|vmnet|vboxnet)|hyper-v|virtualbox|vmware", re.I)
SYSTEM_ADVICE = {
    "win32": "In Windows' settings, mark the network as private.",
    "darwin": "In System Settings > Privacy & Security > Local Network, allow this terminal, and start it again.",
}


def system_advice() -> str:
    """Returns what the user must do on this system, besides opening the firewall, so that devices can reach us."""
    return SYSTEM_ADVICE.get(sys.platform, "")


def _named_interfaces() -> list[tuple[str, IPv4Interface]]:
    return [
        (adapter.nice_name, IPv4Interface(f"{address.ip}/{address.network_prefix}"))
        for adapter in ifaddr.get_adapters()
        for address in adapter.ips
        if address.is_IPv4
    ]


def network_addresses() -> list[str]:
    """Returns the addresses that another device could reach. The one most likely to be the Wi-Fi's is first."""
    ranked = sorted(
        (bool(VPN.search(name) or VIRTUAL.search(name)), not own.ip.is_private, index, str(own.ip))
        for index, (name, own) in enumerate(_named_interfaces())
        if not own.ip.is_loopback and not own.ip.is_link_local
    )
    return [address for *_, address in ranked]


def reachable_addresses(bind: str) -> list[str]:
    """Returns the addresses at which a server that is bound to `bind` can be reached."""
    return (network_addresses() or [LOOPBACK]) if bind == ANY_ADDRESS else [bind]


def vpn_names() -> list[str]:
    return [name for name, _ in _named_interfaces() if VPN.search(name)]


def is_loopback(address: str) -> bool:
    return IPv4Address(address).is_loopback


def addresses_facing(peer: str) -> list[str]:
    """Returns our addresses that can reach this peer, with the best first."""
    # A shared subnet beats the routing table, which a VPN may have taken over.
    neighbours = [own for _, own in _named_interfaces() if IPv4Address(peer) in own.network]
    if neighbours:
        return [str(own.ip) for own in sorted(neighbours, key=lambda own: -own.network.prefixlen)]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((peer, 9))  # only looks the route up; nothing is sent
        return [probe.getsockname()[0]]


def bind_error(error: Exception, address: str, port: int, option: str) -> UserError:
    """Explains a failure to bind a port. `option` is the command-line option that chooses the port."""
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
