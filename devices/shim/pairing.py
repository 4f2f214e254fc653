"""The challenge and response by which a shim and a service prove to each other that they have the same pairing key."""

import hmac
import secrets
from collections.abc import Iterable
from typing import NamedTuple

KEY_BYTES = NONCE_BYTES = 16


class KeyExchange(NamedTuple):
    """Our answer to a challenge, and the proof that the shim must send next."""

    answer: bytes  # the body of our KeyAnswer
    expected_proof: bytes  # the body of the shim's KeyProof


def answer_challenge(keys: Iterable[bytes], challenge: bytes) -> KeyExchange | None:
    """Answers a shim's challenge. Returns None if it was made with none of these keys."""
    theirs, signature = challenge[:NONCE_BYTES], challenge[NONCE_BYTES:]
    for key in keys:
        if hmac.compare_digest(signature, _sign(key, b"challenge", theirs)):
            ours = secrets.token_bytes(NONCE_BYTES)
            return KeyExchange(ours + _sign(key, b"answer", theirs + ours), _sign(key, b"proof", theirs + ours))
    return None


def _sign(key: bytes, purpose: bytes, nonces: bytes) -> bytes:
    """Signs the nonces. The purpose keeps one side's signature from being sent back as the other's."""
    return hmac.digest(key, purpose + nonces, "sha256")
