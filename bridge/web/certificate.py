"""HTTPS for the phone, whose browser offers the camera only to a secure page."""

import datetime
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import IPv4Address
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from nreal_observer.bridge.storage.home import home
from nreal_observer.calibration.base.drafts import update_file
from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.calibration.base.text_files import read_bytes
from nreal_observer.calibration.base.user_files import error_context
from nreal_observer.devices.network.addresses import LOOPBACK, network_addresses

DAY = datetime.timedelta(days=1)
LIFETIME = 820 * DAY  # iOS refuses more than 825


@contextmanager
def own_certificate(warn: Callable[[str], None]) -> Iterator[Path]:
    """Yields the self-signed certificate's file. It is stored, so that a phone has to accept it only once.

    If the home folder cannot be written, the certificate is a temporary one, whose file lasts only for the block.
    """
    path = home() / "certificate.pem"
    with ExitStack() as cleanup:
        try:
            if not _is_usable(path):  # asked again under the lock, so that two services which start at once share one
                update_file(path, lambda: None if _is_usable(path) else _self_signed(), mode=0o600)
        except OSError as error:
            problem = f"{path}: cannot be written ({os_reason(error)})"
            advice = "Make room there, or set NREAL_OBSERVER_HOME to another folder."
            try:
                path = Path(cleanup.enter_context(TemporaryDirectory()), path.name)
                path.write_bytes(_self_signed())
            except OSError:
                raise UserError(f"{problem}. {advice}") from None
            warn(f"{problem}, so a phone must accept a new certificate at each start. {advice}")
        yield path


def tls_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    for path in filter(None, (certificate, key)):
        with error_context(path):
            read_bytes(path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")  # or OpenSSL would stop to ask for one
    except ssl.SSLError:
        raise UserError(
            f"{certificate}: is not a PEM certificate that goes with its key. "
            "Give --cert and --key as a matching pair, with no password."
        ) from None
    return context


def host_names(certificate: Path) -> list[str]:
    """Returns the host names that a request to this machine may use."""
    own = socket.gethostname().lower()
    try:
        extensions = x509.load_pem_x509_certificate(certificate.read_bytes()).extensions
        listed = extensions.get_extension_for_class(x509.SubjectAlternativeName).value.get_values_for_type(x509.DNSName)
    except (x509.ExtensionNotFound, ValueError):
        listed = []
    return [*(name.lower() for name in listed), own, f"{own}.local"]


def _is_usable(path: Path) -> bool:
    try:
        tls_context(path, None)
        return x509.load_pem_x509_certificate(path.read_bytes()).not_valid_after_utc > _now() + DAY
    except (OSError, ValueError, UserError):
        return False


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


def _self_signed() -> bytes:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "nreal-observer")])
    addresses = [x509.IPAddress(IPv4Address(address)) for address in (*network_addresses(), LOOPBACK)]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(_now() - DAY)
        .not_valid_after(_now() + LIFETIME)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost"), *addresses]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return certificate.public_bytes(pem) + key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
