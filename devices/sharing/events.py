"""What the Sharing server tells the application. Clients are named by their GUID."""

from dataclasses import dataclass

from nreal_observer.devices.shim.frames import Hello


@dataclass(frozen=True, slots=True)
class Joined:
    """A login. It comes again, with no `Left` between, when a new connection takes a GUID over."""

    guid: str
    address: str
    hello: Hello | None = None  # from a shim
    is_paired: bool = False  # it has proved that it has one of our pairing keys


@dataclass(frozen=True, slots=True)
class ShimFrame:
    guid: str
    kind: int
    body: bytes


@dataclass(frozen=True, slots=True)
class Left:
    guid: str
    reason: str


@dataclass(frozen=True, slots=True)
class Heard:
    """A heartbeat."""

    guid: str


@dataclass(frozen=True, slots=True)
class Created:
    guid: str
    id: int
    key: str


@dataclass(frozen=True, slots=True)
class Destroyed:
    id: int


@dataclass(frozen=True, slots=True)
class ValuesSent:
    """An object's fields, from its owner."""

    id: int
    data: bytes


@dataclass(frozen=True, slots=True)
class RpcSent:
    guid: str
    id: int
    name: str


@dataclass(frozen=True, slots=True)
class Knocked:
    """Someone asked for the server's address, or was turned away."""

    address: str
    refusal: str | None


@dataclass(frozen=True, slots=True)
class KeyMismatch:
    """A shim has a pairing key that we do not have."""

    address: str
    device: str


@dataclass(frozen=True, slots=True)
class Trouble:
    text: str


Event = Joined | ShimFrame | Left | Heard | Created | Destroyed | ValuesSent | RpcSent | Knocked | KeyMismatch | Trouble
