"""Tries each thing that the service needs from this machine."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import av
import numpy as np

from nreal_observer.bridge.outputs.mp4 import Mp4Writer
from nreal_observer.bridge.render.model import Item, matrix_of
from nreal_observer.bridge.render.primitives import primitive
from nreal_observer.bridge.render.renderer import Renderer
from nreal_observer.bridge.settings import Addresses
from nreal_observer.calibration.errors import UserError, os_reason
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose
from nreal_observer.devices.cameras.camera import USUAL_RATE, CameraLostError, Picture
from nreal_observer.devices.cameras.webcam import Webcam
from nreal_observer.devices.microphone import microphones
from nreal_observer.devices.network import LOOPBACK, listen_tcp, network_addresses, vpn_names
from nreal_observer.devices.sharing.discovery import Discovery

WEBCAMS_TRIED = 6

Verdict = Literal["ok", "note", "FAIL"]
Result = tuple[Verdict, str]


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    text: str


def check_machine(addresses: Addresses) -> Iterator[Finding]:
    checks: list[tuple[str, Callable[[], Result]]] = [
        ("Graphics", _graphics),
        ("Encoder", _encoder),
        ("Cameras", _cameras),
        ("Sound", _microphones),
        ("Ports", partial(_tcp_port, addresses.bind, addresses.sharing_port, "--sharing-port")),
        ("Ports", partial(_discovery_port, addresses)),
        ("Ports", partial(_tcp_port, addresses.bind, addresses.web_port, "--web-port")),
        ("Ports", partial(_tcp_port, LOOPBACK, addresses.bus_port, "--bus-port")),
        ("Addresses", partial(_addresses, addresses)),
    ]
    for subject, check in checks:
        try:
            yield Finding(subject, *check())
        except UserError as error:
            yield Finding(subject, "FAIL", str(error))


def _graphics() -> Result:
    with closing(Renderer()) as renderer:
        layer = renderer.draw([Item(primitive("sphere"), matrix_of(Pose((0, 0, -2))))], Lens.typical(64, 64), Pose())
    if layer is None or not layer.rgba.any():
        return "FAIL", f"OpenGL ({renderer.description}) draws nothing. Update the graphics driver."
    if any(name in renderer.description.lower() for name in ("llvmpipe", "softpipe", "software")):
        return "note", f"OpenGL works, in software ({renderer.description}). If frames drop, use a smaller picture."
    return "ok", f"OpenGL works ({renderer.description})."


def _encoder() -> Result:
    picture = np.zeros((64, 64, 3), np.uint8)
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Mp4Writer(Path(folder) / "trial.mp4", USUAL_RATE, Picture(picture, 0))) as writer,
        ):
            writer.write(picture, 0)
    except (av.FFmpegError, OSError, ValueError) as error:
        return (
            "FAIL",
            f"H.264 cannot be written ({os_reason(error)}). Run: pip install --force-reinstall --only-binary av av",
        )
    return "ok", "H.264 works (libx264)."


def _cameras() -> Result:
    found = []
    for index in range(WEBCAMS_TRIED):
        with suppress(UserError, CameraLostError), closing(Webcam(index)) as webcam:
            height, width, _ = webcam.read().rgb.shape
            found.append(f"--camera {index} ({width}x{height})")
    if found:
        return "ok", ", ".join(found)
    return "note", "No webcam was found. Plug one in and allow camera access, or use another kind of --camera."


def _microphones() -> Result:
    try:
        found = [f"--microphone {index} ({name})" for index, name in microphones().items()]
    except UserError as error:
        return "note", str(error)
    return ("ok", ", ".join(found)) if found else ("note", "No microphone was found. A phone brings its own.")


def _tcp_port(bind: str, port: int, option: str) -> Result:
    listen_tcp(bind, port, option).close()
    return "ok", f"TCP {port} is free ({option})."


def _discovery_port(addresses: Addresses) -> Result:
    Discovery(addresses.bind, addresses.discovery_port, addresses.sharing_port).socket.close()
    return "ok", f"UDP {addresses.discovery_port} is free (--discovery-port)."


def _addresses(addresses: Addresses) -> Result:
    own = network_addresses()
    if not own:
        return "note", "This machine is on no network, so glasses cannot reach it. Join their Wi-Fi or hotspot."
    ports = f"TCP {addresses.sharing_port} and {addresses.web_port} and UDP {addresses.discovery_port}"
    text = f"{', '.join(own)}. Put the glasses and the phone on the same network, and let {ports} through the firewall."
    if vpns := vpn_names():
        return "note", f"{text} A VPN ({', '.join(vpns)}) may hide the local network: pause it if they cannot connect."
    return "ok", text
