"""Gathers what a bug report needs into a ZIP file, for `doctor --report`.

It takes only the files that are named here, so the keys in the program's folder can never get in.
"""

import json
import platform
import sys
import zipfile
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

from nreal_observer.bridge.cli.remote import call_service
from nreal_observer.bridge.storage.home import home
from nreal_observer.bridge.storage.instances import registered_ports
from nreal_observer.bridge.storage.log_file import log_paths
from nreal_observer.bridge.storage.redaction import redact
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.text_files import read_bytes

STATUS_TIMEOUT_S = 3.0  # a service that hangs may be the very bug
CONTENTS = (
    "It holds these findings, the system's and the packages' versions, the logs, the remembered lenses, delays and "
    "headsets, and the status of any running service.\n"
    "It names your files, devices and network addresses, but holds no token, key, password or picture."
)


def write_bug_report(path: Path, findings: list[str], local_port: int) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in _generated_texts(findings, local_port):
            archive.writestr(name, redact(text).encode(errors="replace"))
        for name, source in _stored_files():
            try:
                data = read_bytes(source)
            except UserError as error:
                name, data = f"{name}.error.txt", f"The file {error}".encode(errors="replace")
            # The logs have no secrets. An earlier release's lenses and delays may be stored under a camera's URL.
            archive.writestr(name, data if source.suffix == ".log" else redact(data.decode(errors="replace")))


def _generated_texts(findings: list[str], local_port: int) -> Iterator[tuple[str, str]]:
    yield "README.txt", f"This is a bug report for nreal-observer.\n{CONTENTS}\n"
    yield "doctor.txt", "\n".join(findings)
    yield "system.txt", f"{platform.platform()}, {platform.processor()}\nPython {sys.version}\n{sys.executable}\n"
    yield "packages.txt", "\n".join(sorted({f"{each.name}=={each.version}" for each in distributions()}, key=str.lower))
    for port in registered_ports() or [local_port]:
        try:
            status = call_service("GET", "/api/status", [port], STATUS_TIMEOUT_S)
        except UserError as error:
            yield f"status-{port}.error.txt", str(error)
        else:
            status.pop("phone_urls", None)  # they hold the phone's token
            yield f"status-{port}.json", json.dumps(status, indent=1, ensure_ascii=False)


def _stored_files() -> Iterator[tuple[str, Path]]:
    """Yields each file with its name in the archive. A lens is numbered, as its own name may be a hash of a URL."""
    yield from ((f"logs/{path.name}", path) for path in log_paths())
    yield from ((name, path) for name in ("delays.json", "headsets.json") for path in home().glob(name))
    lenses = sorted(home().glob("lenses/*.json"))
    yield from ((f"lenses/{number}.json", path) for number, path in enumerate(lenses, 1))
