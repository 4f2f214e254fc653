"""Decides which TLS certificates are trusted, for cameras and live outputs alike."""

import os
import socket
import ssl
from urllib.parse import urlsplit

import certifi

from nreal_observer.calibration.base.errors import UserError, os_reason

BUNDLE_VARIABLE = "SSL_CERT_FILE"
DEFAULT_PORTS = {"https": 443, "rtmps": 443, "rtsps": 322}
HANDSHAKE_TIMEOUT_S = 3.0


def ca_bundle() -> str:
    """Returns the path of the PEM file that lists the trusted certificate authorities."""
    return os.environ.get(BUNDLE_VARIABLE) or certifi.where()


def tls_options() -> dict[str, str]:
    """Returns FFmpeg's TLS options. Without them, release 8 checks nothing, and 9 trusts nobody on most of Linux."""
    return {"tls_verify": "1", "ca_file": ca_bundle()}


def uses_tls(url: str) -> bool:
    return url.partition("://")[0].lower() in DEFAULT_PORTS


def client_context(check_certificate: bool = True) -> ssl.SSLContext:
    """Returns a TLS context that trusts `ca_bundle`. Raises UserError if that cannot be read."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not check_certificate:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    try:
        context.load_verify_locations(ca_bundle())
    except OSError as error:
        reason = "it holds no certificate in PEM form" if isinstance(error, ssl.SSLError) else os_reason(error)
        raise UserError(
            f"{ca_bundle()}: cannot be read ({reason}). Set {BUNDLE_VARIABLE} to a PEM file, or unset it."
        ) from None
    return context


def certificate_error(url: str) -> str | None:
    """Returns why the server's certificate is not trusted, or None if it is trusted or the server shows none.

    FFmpeg reports every such fault as "Input/output error", so this makes a handshake of its own. It sends no secret.
    """
    if not uses_tls(url):
        return None
    try:
        parts = urlsplit(url)
        address = (parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme])
        with socket.create_connection(address, HANDSHAKE_TIMEOUT_S) as connection:
            client_context().wrap_socket(connection, server_hostname=address[0]).close()
    except ssl.SSLCertVerificationError as error:
        return error.verify_message.rstrip(".")
    except (OSError, ValueError):
        pass
    return None
