"""Tries each thing that the service needs from this machine."""

import importlib.util
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Literal

import av
import cv2
import numpy as np

from nreal_observer.bridge.keep_awake import MAY_SLEEP, kept_awake
from nreal_observer.bridge.outputs.live.sender import NO_SRT, srt_carrier
from nreal_observer.bridge.outputs.live.targets import NO_VIRTUAL_CAMERA
from nreal_observer.bridge.outputs.live.virtual_camera import ADVICE
from nreal_observer.bridge.outputs.mp4 import Mp4Writer
from nreal_observer.bridge.render.context import SOFTWARE
from nreal_observer.bridge.render.model import Item, matrix_of
from nreal_observer.bridge.render.primitives import primitive
from nreal_observer.bridge.render.renderer import Renderer
from nreal_observer.bridge.settings import Addresses
from nreal_observer.bridge.storage import home
from nreal_observer.calibration.errors import UserError, cannot_write, os_reason
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose
from nreal_observer.devices.cameras.camera import USUAL_RATE, CameraLostError, Picture
from nreal_observer.devices.cameras.video_file import VideoFile
from nreal_observer.devices.cameras.webcam import CameraPermissionError, Webcam
from nreal_observer.devices.microphone import microphones
from nreal_observer.devices.network import LOOPBACK, listen_tcp, network_addresses, system_advice, vpn_names
from nreal_observer.devices.sharing.discovery import Discovery

WEBCAMS_TRIED = 6
GIGABYTES_AN_HOUR = 10  # a 1080p30 recording with its take
PACKAGED = ("bridge/web/static/phone.html", "bridge/render/fragment.glsl", "devices/unity/NrealObserver/Observer.cs")
DECODERS = {"h264": "H.264", "hevc": "HEVC", "vp8": "VP8", "mjpeg": "JPEG", "aac": "AAC"}
REINSTALL_AV = "Run: pip install --force-reinstall --only-binary av av"

Verdict = Literal["ok", "note", "FAIL"]
Result = tuple[Verdict, str]


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    text: str


def check_machine(addresses: Addresses) -> Iterator[Finding]:
    checks: list[tuple[str, Callable[[], Result]]] = [
        ("Program", _program),
        ("Graphics", _graphics),
        ("Encoder", _encoder),
        ("Decoders", _decoders),
        ("Cameras", _cameras),
        ("Sound", _microphones),
        ("Live", _streams),
        ("Live", _virtual_camera),
        ("People", _matte),
        ("Sleep", _sleep),
        ("Disk", _own_folder),
        ("Disk", _free_space),
        ("Ports", partial(_tcp_port, addresses.bind, addresses.sharing_port, "--sharing-port")),
        ("Ports", partial(_discovery_port, addresses)),
        ("Ports", partial(_tcp_port, addresses.bind, addresses.web_port, "--web-port")),
        ("Ports", partial(_tcp_port, LOOPBACK, addresses.bus_port, "--bus-port")),
        ("Ports", partial(_local_port, addresses.local_port)),
        ("Addresses", partial(_addresses, addresses)),
    ]
    for subject, check in checks:
        try:
            yield Finding(subject, *check())
        except UserError as error:
            yield Finding(subject, "FAIL", str(error))
        except Exception as error:  # a broken driver or library may raise anything, and the other checks still matter
            yield Finding(subject, "FAIL", f"It could not be checked ({type(error).__name__}: {os_reason(error)}).")


def _program() -> Result:
    for name in PACKAGED:
        package, _, path = name.partition("/")
        if not files(f"nreal_observer.{package}").joinpath(path).is_file():
            return "FAIL", f"{name} is missing. Install nreal-observer again."
    parts = f"Python {platform.python_version()}, PyAV {av.__version__}, OpenCV {cv2.__version__}"
    return "ok", f"nreal-observer {version('nreal-observer')} on {platform.system()} ({parts})."


def _graphics() -> Result:
    with closing(Renderer()) as renderer:
        layer = renderer.draw([Item(primitive("sphere"), matrix_of(Pose((0, 0, -2))))], Lens.typical(64, 64), Pose())
    if layer is None or not layer.rgba.any():
        return "FAIL", f"OpenGL ({renderer.description}) draws nothing. Update the graphics driver."
    if any(name in renderer.description.lower() for name in SOFTWARE):
        return "note", f"OpenGL works, in software ({renderer.description}). If frames drop, use a smaller picture."
    return "ok", f"OpenGL works ({renderer.description})."


def _encoder() -> Result:
    picture = Picture(np.full((360, 640, 3), 128, np.uint8), 0)
    try:
        with tempfile.TemporaryDirectory() as folder:
            with closing(Mp4Writer(path := Path(folder) / "trial.mp4", USUAL_RATE, picture, has_sound=True)) as writer:
                writer.write(picture.rgb, 0)
            with closing(VideoFile(path)) as file:
                (_,) = file.pictures()
    except (av.FFmpegError, OSError, ValueError, UserError) as error:
        return "FAIL", f"H.264 with AAC cannot be written ({os_reason(error)}). {REINSTALL_AV}"
    return "ok", f"H.264 works ({writer.encoder.codec}), in {'hardware' if writer.encoder.is_hardware else 'software'}."


def _decoders() -> Result:
    if missing := [name for codec, name in DECODERS.items() if codec not in av.codecs_available]:
        return "FAIL", f"{', '.join(missing)} cannot be read, so some phones will not work. {REINSTALL_AV}"
    return "ok", f"{', '.join(DECODERS.values())} can be read."


def _streams() -> Result:
    if carrier := srt_carrier():
        return "ok", f"RTMP can be sent, and SRT through {carrier}."
    return "note", f"RTMP can be sent. {NO_SRT}"


def _virtual_camera() -> Result:
    if importlib.util.find_spec("pyvirtualcam") is None:
        return "note", NO_VIRTUAL_CAMERA
    try:
        import pyvirtualcam

        with pyvirtualcam.Camera(1280, 720, 30) as camera:
            return "ok", f"The virtual camera works ({camera.device})."
    except (ImportError, RuntimeError):
        return "note", f"No virtual camera is free. {ADVICE}"


def _matte() -> Result:
    if all(importlib.util.find_spec(name) for name in ("onnxruntime", "huggingface_hub")):
        return "ok", "A segmentation model can be used to find people."
    return "note", 'Finding people with a segmentation model needs an extra. Run: pip install "nreal-observer[matte]"'


def _sleep() -> Result:
    with kept_awake(with_screen=True) as stays_awake:
        return ("ok", "The laptop and its screens stay awake while it serves.") if stays_awake else ("note", MAY_SLEEP)


def _own_folder() -> Result:
    try:
        home().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home()).close()
    except OSError as error:
        return "FAIL", f"{cannot_write(home(), error)} NREAL_OBSERVER_HOME names another."
    return "ok", f"The certificate and the lenses are kept in {home()}."


def _free_space() -> Result:
    try:
        tempfile.TemporaryFile(dir=".").close()
    except OSError as error:
        return "note", f"This folder cannot be written ({os_reason(error)}). Name another with --recordings."
    free = shutil.disk_usage(".").free / 1e9
    text = f"{free:.1f} GB are free here: about {60 * free / GIGABYTES_AN_HOUR:.0f} minutes at 1080p."
    return ("ok", text) if free > GIGABYTES_AN_HOUR else ("note", f"{text} Make room, or use --recordings.")


def _cameras() -> Result:
    found = []
    for index in range(WEBCAMS_TRIED):
        try:
            with closing(Webcam(index)) as webcam:
                height, width, _ = webcam.read().rgb.shape
        except CameraPermissionError as error:
            return "note", str(error)
        except (UserError, CameraLostError):
            continue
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


def _local_port(port: int) -> Result:
    try:
        return _tcp_port(LOOPBACK, port, "--local-port")
    except UserError:
        return "note", f"TCP {port} is taken (--local-port), so the dashboard will move to another."


def _discovery_port(addresses: Addresses) -> Result:
    Discovery(addresses.bind, addresses.discovery_port, addresses.sharing_port).socket.close()
    return "ok", f"UDP {addresses.discovery_port} is free (--discovery-port)."


def _addresses(addresses: Addresses) -> Result:
    own = network_addresses()
    if not own:
        return "note", "This machine is on no network, so glasses cannot reach it. Join their Wi-Fi or hotspot."
    ports = f"TCP {addresses.sharing_port} and {addresses.web_port} and UDP {addresses.discovery_port}"
    text = f"{', '.join(own)}. Put the glasses and the phone on the same network, and let {ports} through the firewall."
    text = f"{text} {system_advice()}".strip()
    if vpns := vpn_names():
        return "note", f"{text} A VPN ({', '.join(vpns)}) may hide the local network: pause it if they cannot connect."
    return "ok", text
