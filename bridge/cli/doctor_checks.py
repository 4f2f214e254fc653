"""The checks of `doctor`. Each tries one thing that the service needs from this machine."""

import importlib.util
import logging
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Literal, NamedTuple

import av
import cv2
import numpy as np

from nreal_observer.bridge.cli.keep_awake import MAY_SLEEP, kept_awake
from nreal_observer.bridge.encoding.mp4 import Mp4Writer
from nreal_observer.bridge.graphics.context import SOFTWARE
from nreal_observer.bridge.graphics.renderer import Environment, Renderer
from nreal_observer.bridge.ipc.settings import Addresses
from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.models import PoseModels
from nreal_observer.bridge.matte.learned.network import has_litert
from nreal_observer.bridge.matte.model_store import LITE, fetch_models, models_folder
from nreal_observer.bridge.matte.status import WITHOUT_MODELS
from nreal_observer.bridge.models.model import Item, matrix_of
from nreal_observer.bridge.models.primitives import primitive
from nreal_observer.bridge.storage.home import home
from nreal_observer.bridge.streaming.sender import NO_SRT, srt_carrier
from nreal_observer.bridge.streaming.targets import NO_VIRTUAL_CAMERA
from nreal_observer.bridge.streaming.virtual_camera import ADVICE
from nreal_observer.calibration.base.errors import UserError, cannot_write, os_reason
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.capture.microphone import microphones
from nreal_observer.devices.capture.webcam import CameraPermissionError, Webcam
from nreal_observer.devices.media.frames import USUAL_RATE, CameraFrame, CameraLostError
from nreal_observer.devices.media.video_file import VideoFile
from nreal_observer.devices.network.addresses import LOOPBACK, listen_tcp, network_addresses, system_advice, vpn_names
from nreal_observer.devices.sharing.discovery import Discovery

WEBCAMS_TRIED = 6
TRIAL_BYTES = 1 << 16  # a full disk still has room for an empty file
GIGABYTES_PER_HOUR = 10  # a 1080p30 recording with its take
PACKAGED_FILES = (
    "bridge/web/static/phone.html",
    "bridge/graphics/fragment.glsl",
    "devices/unity/NrealObserver/Observer.cs",
)
DECODERS = {"h264": "H.264", "hevc": "HEVC", "vp8": "VP8", "mjpeg": "JPEG", "aac": "AAC"}
REINSTALL_AV = "Run: pip install --force-reinstall --only-binary av av"

Verdict = Literal["ok", "note", "FAIL"]
CheckResult = tuple[Verdict, str]

logger = logging.getLogger(__name__)


class Finding(NamedTuple):
    """The outcome of one check, with the fix if there is something to fix."""

    subject: str
    verdict: Verdict
    text: str


def check_machine(addresses: Addresses) -> Iterator[Finding]:
    """Runs the checks one by one. A check that raises an exception fails, and the others still run."""
    checks: list[tuple[str, Callable[[], CheckResult]]] = [
        ("Program", _program),
        ("Graphics", _graphics),
        ("Encoder", _encoder),
        ("Decoders", _decoders),
        ("Cameras", _cameras),
        ("Sound", _microphones),
        ("Live", _streams),
        ("Live", _virtual_camera),
        ("People", _people),
        ("Sleep", _sleep),
        ("Disk", _own_folder),
        ("Disk", _free_space),
        ("Ports", partial(_tcp_port, addresses.bind, addresses.sharing_port, "--sharing-port")),
        ("Ports", partial(_discovery_port, addresses)),
        ("Ports", partial(_tcp_port, addresses.bind, addresses.web_port, "--web-port")),
        *[("Ports", partial(_tcp_port, addresses.bind, addresses.view_port, "--view-port"))]
        * bool(addresses.view_port),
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
            logger.exception("The check of %s has failed.", subject)
            yield Finding(subject, "FAIL", f"It could not be checked ({type(error).__name__}: {os_reason(error)}).")


def _program() -> CheckResult:
    for name in PACKAGED_FILES:
        package, _, path = name.partition("/")
        if not files(f"nreal_observer.{package}").joinpath(path).is_file():
            return "FAIL", f"{name} is missing. Install nreal-observer again."
    parts = f"Python {platform.python_version()}, PyAV {av.__version__}, OpenCV {cv2.__version__}"
    return "ok", f"nreal-observer {version('nreal-observer')} on {platform.system()} ({parts})."


def _graphics() -> CheckResult:
    with closing(Renderer()) as renderer:
        ball = Item(primitive("sphere"), matrix_of(Pose((0, 0, -2))))
        drawing = renderer.render([ball], Lens.typical(64, 64), Pose(), Environment())
    if not drawing.content_rgba().any():
        return "FAIL", f"OpenGL ({renderer.description}) draws nothing. Update the graphics driver."
    if any(name in renderer.description.lower() for name in SOFTWARE):
        return "note", f"OpenGL works, in software ({renderer.description}). If frames drop, use a smaller picture."
    return "ok", f"OpenGL works ({renderer.description})."


def _encoder() -> CheckResult:
    picture = CameraFrame(np.full((360, 640, 3), 128, np.uint8), 0)
    try:
        with tempfile.TemporaryDirectory() as folder:
            with closing(Mp4Writer(path := Path(folder) / "trial.mp4", USUAL_RATE, picture, has_sound=True)) as writer:
                writer.write(picture)
            with closing(VideoFile(path)) as file:
                (_,) = file.pictures()
    except (av.FFmpegError, OSError, ValueError, UserError) as error:
        return "FAIL", f"H.264 with AAC cannot be written ({os_reason(error)}). {REINSTALL_AV}"
    return "ok", f"H.264 works ({writer.encoder.codec}), in {'hardware' if writer.encoder.is_hardware else 'software'}."


def _decoders() -> CheckResult:
    if missing := [name for codec, name in DECODERS.items() if codec not in av.codecs_available]:
        return "FAIL", f"{', '.join(missing)} cannot be read, so some phones will not work. {REINSTALL_AV}"
    return "ok", f"{', '.join(DECODERS.values())} can be read."


def _streams() -> CheckResult:
    if carrier := srt_carrier():
        return "ok", f"RTMP can be sent, and SRT through {carrier}."
    return "note", f"RTMP can be sent. {NO_SRT}"


def _virtual_camera() -> CheckResult:
    if importlib.util.find_spec("pyvirtualcam") is None:
        return "note", NO_VIRTUAL_CAMERA
    try:
        import pyvirtualcam

        with pyvirtualcam.Camera(1280, 720, 30) as camera:
            return "ok", f"The virtual camera works ({camera.device})."
    except (ImportError, RuntimeError):
        return "note", f"No virtual camera is free. {ADVICE}"


def _people() -> CheckResult:
    try:
        fetch_models()
    except UserError as error:
        return "note", f"{error} {WITHOUT_MODELS}"
    PoseModels.load(LITE).pose.infer(np.zeros((64, 64, 3), np.uint8), Crop(32, 32, 64))
    if has_litert():
        return "ok", f"The models that find people work. They are in {models_folder()}."
    return "note", (
        "LiteRT is not installed, so OpenCV runs the models that find people. It is slower, and misses more of those "
        "who wear no headset. LiteRT needs Python 3.14 or older, and no Intel Mac."
    )


def _sleep() -> CheckResult:
    with kept_awake(with_screen=True) as stays_awake:
        return ("ok", "The laptop and its screens stay awake while it serves.") if stays_awake else ("note", MAY_SLEEP)


def _own_folder() -> CheckResult:
    try:
        home().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=home()) as file:
            file.write(bytes(TRIAL_BYTES))
    except OSError as error:
        return "FAIL", f"{cannot_write(home(), error)} NREAL_OBSERVER_HOME names another."
    return "ok", f"The certificate, the lenses and the log are kept in {home()}."


def _free_space() -> CheckResult:
    try:
        tempfile.TemporaryFile(dir=".").close()
    except OSError as error:
        return "note", f"This folder cannot be written ({os_reason(error)}). Name another with --recordings."
    free = shutil.disk_usage(".").free / 1e9
    text = f"{free:.1f} GB are free here: about {60 * free / GIGABYTES_PER_HOUR:.0f} minutes at 1080p."
    return ("ok", text) if free > GIGABYTES_PER_HOUR else ("note", f"{text} Make room, or use --recordings.")


def _cameras() -> CheckResult:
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


def _microphones() -> CheckResult:
    try:
        found = [f"--microphone {index} ({name})" for index, name in microphones().items()]
    except UserError as error:
        return "note", str(error)
    return ("ok", ", ".join(found)) if found else ("note", "No microphone was found. A phone brings its own.")


def _tcp_port(bind: str, port: int, option: str) -> CheckResult:
    listen_tcp(bind, port, option).close()
    return "ok", f"TCP {port} is free ({option})."


def _local_port(port: int) -> CheckResult:
    try:
        return _tcp_port(LOOPBACK, port, "--local-port")
    except UserError:
        return "note", f"TCP {port} is taken (--local-port), so the dashboard will move to another."


def _discovery_port(addresses: Addresses) -> CheckResult:
    Discovery(addresses.bind, addresses.discovery_port, addresses.sharing_port).socket.close()
    return "ok", f"UDP {addresses.discovery_port} is free (--discovery-port)."


def _addresses(addresses: Addresses) -> CheckResult:
    own = network_addresses()
    if not own:
        return "note", "This machine is on no network, so glasses cannot reach it. Join their Wi-Fi or hotspot."
    ports = f"TCP {addresses.sharing_port} and {addresses.web_port} and UDP {addresses.discovery_port}"
    text = f"{', '.join(own)}. Put the glasses and the phone on the same network, and let {ports} through the firewall."
    view = (
        f"TCP and UDP {addresses.view_port} and up" if addresses.view_port else "any port, unless --view-port names one"
    )
    text = f"{text} App view needs {view}. {system_advice()}".strip()
    if vpns := vpn_names():
        return "note", f"{text} A VPN ({', '.join(vpns)}) may hide the local network: pause it if they cannot connect."
    return "ok", text
