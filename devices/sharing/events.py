"""The events that the Sharing server passes to the application. A client is named by its GUID."""

import msgspec

from nreal_observer.devices.shim.frames import Hello


class SharingEvent(msgspec.Struct, frozen=True):
    """The base of the Sharing server's events."""


class Joined(SharingEvent, frozen=True):
    """A client has logged in. It comes again, with no `Left` between, when a new connection takes a GUID over."""

    guid: str
    address: str
    hello: Hello | None = None  # only a shim sends one
    is_paired: bool = False  # the shim has proved that it has one of our pairing keys
    is_cast: bool = False  # it does not speak Sharing at all, but is one of Nreal's casts


class ShimFrame(SharingEvent, frozen=True):
    """A shim has sent a frame of the extension, which the application decodes."""

    guid: str
    kind: int
    body: bytes


class Left(SharingEvent, frozen=True):
    """A client has been logged out. The events that destroy its objects come first."""

    guid: str
    reason: str


class HeartbeatReceived(SharingEvent, frozen=True):
    """A client has asked for the object list, which a stock app does once a second."""

    guid: str


class CastDescribed(SharingEvent, frozen=True):
    """A cast has joined, or has turned out to be of the other kind."""

    guid: str
    is_first_person: bool


class NetObjectCreated(SharingEvent, frozen=True):
    """A client has created a net object, and owns it."""

    guid: str
    id: int
    key: str


class NetObjectDestroyed(SharingEvent, frozen=True):
    """A net object has been removed from the list."""

    id: int


class NetObjectValues(SharingEvent, frozen=True):
    """An object's owner has sent its fields."""

    id: int
    data: bytes


class RpcSent(SharingEvent, frozen=True):
    """A client has called an RPC on an object, which it need not own."""

    guid: str
    id: int
    name: str


class ConnectionAttempted(SharingEvent, frozen=True):
    """A device has asked for the server's address, or has been refused."""

    address: str
    refusal: str | None


class KeyMismatch(SharingEvent, frozen=True):
    """A shim has a pairing key that we do not have."""

    address: str
    device: str


class ServerWarning(SharingEvent, frozen=True):
    """The server has a warning for the user, usually about one client."""

    text: str
