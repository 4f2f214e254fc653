"""The offer of a view connection. The relay makes its ticket, and the studio checks it with the same secret."""

import hmac
import struct

OFFER = struct.Struct("<H24s")  # the TCP port, and the ticket


def encode_offer(port: int, secret: bytes, sender: int) -> bytes:
    return OFFER.pack(port, _ticket_for(secret, sender))


def sender_of(ticket: bytes, secret: bytes) -> int | None:
    """Returns the sender that a ticket was made for, or None if we did not make it."""
    sender = int.from_bytes(ticket[:8])
    return sender if hmac.compare_digest(ticket, _ticket_for(secret, sender)) else None


def _ticket_for(secret: bytes, sender: int) -> bytes:
    return sender.to_bytes(8) + hmac.digest(secret, sender.to_bytes(8), "sha256")[:16]
