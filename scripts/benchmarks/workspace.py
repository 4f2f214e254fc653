"""What the benchmarks share: their folders, their footage and scene, and the form of a result.

The footage is the demo's room from a swaying camera. The scene is a textured globe of 15,000 triangles. For the
matte, the demo's mannequin steps to and fro behind it.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import msgspec
import numpy as np

from nreal_observer.bridge.demo import textures
from nreal_observer.bridge.demo.room import FLOOR, build_room
from nreal_observer.bridge.demo.wearer import Mannequin
from nreal_observer.bridge.graphics.renderer import Environment, Renderer
from nreal_observer.bridge.models import primitives
from nreal_observer.bridge.models.gltf.writer import write_gltf
from nreal_observer.bridge.models.model import Item, Material
from nreal_observer.calibration.base.drafts import write_whole
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, from_degrees, looking_at

Row = tuple[str, str, str, bool]  # the work, its figure, its baseline, and whether it meets its target

RATE, LOOP_FRAMES = 30, 120
BITS_PER_PIXEL_SECOND = 5.5  # as the phone's page asks of its encoder
NOISE_LEVELS = 2.0
WEBCAM_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 85, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422)
GLOBE_AT, GLOBE_SIZE = (0.0, 0.5, 0.0), 0.8
GLOBE = primitives.lathe(primitives.arc(0.5, (0, 0), -90, 90, 75), 100).made_of(
    Material(texture=textures.texture(textures.earth()), roughness=0.6)
)


def print_rows(rows: Iterable[Row]) -> None:
    for work, figure, baseline, is_met in rows:
        print(f"{'met   ' if is_met else 'MISSED'} {work}: {figure}; against {baseline}", flush=True)


@contextmanager
def one_opencv_thread() -> Iterator[None]:
    """Keeps OpenCV on the calling thread, as its idle threads would add to the CPU time that is measured."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def camera_at(frame: int) -> Pose:
    turn = 2 * math.pi * frame / LOOP_FRAMES
    return looking_at((0.25 * math.sin(turn), 1.15 + 0.03 * math.sin(2 * turn), 1.8), (0.05 * math.cos(turn), 0.3, 0))


def globe_at(seconds: float) -> Pose:
    return Pose(GLOBE_AT, from_degrees(y=90 * seconds))


@dataclass(frozen=True)
class LoopedFootage:
    """Footage that can be repeated with no jump."""

    lens: Lens
    lens_file: Path
    packets: list[tuple[bool, bytes]]  # H.264, each with whether it is a key frame

    def write(self, path: Path, frames: int) -> Path:
        with av.open(str(path), "w") as container:
            stream = container.add_mux_stream("h264", rate=RATE, width=self.lens.width, height=self.lens.height)
            for index in range(frames):
                is_key, data = self.packets[index % LOOP_FRAMES]
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, 1 / Fraction(RATE), is_key
                packet.pts = packet.dts = index
                packet.duration = 1
                container.mux(packet)
        return path


@dataclass(frozen=True)
class Shot:
    """A clip, and all that is needed to draw one object over it."""

    clip: Path
    frames: int
    rate: int
    lens: Lens
    lens_file: Path
    board: Path | None
    scene: Path
    key: str
    motion: Callable[[float], Pose]  # the object's, by the time in seconds


@dataclass(frozen=True)
class Workspace:
    """Makes the footage and the scene that the benchmarks use."""

    folder: Path
    footage_folder: Path  # footage takes long to make, so this may outlast the run

    def footage(self, height: int, has_person: bool = False) -> LoopedFootage:
        """Returns the footage of this height, and makes it first if it is not in the footage folder."""
        lens, lens_file = Lens.typical(height * 16 // 9, height), self.folder / f"lens-{height}.json"
        fields = {"image_width": lens.width, "image_height": height, "camera_matrix": lens.matrix.tolist()}
        lens_file.write_text(json.dumps(fields), encoding="utf-8")
        path = self.footage_folder / f"footage-{height}{'-person' * has_person}.msgpack"
        if not path.exists():
            write_whole(path, msgspec.msgpack.encode(_film(lens, has_person)))
        return LoopedFootage(lens, lens_file, msgspec.msgpack.decode(path.read_bytes(), type=list[tuple[bool, bytes]]))

    def jpeg_folder(self, footage: LoopedFootage) -> Path:
        """Returns a folder with the footage's frames as a webcam compresses them."""
        folder, decoder = self.folder / "jpegs", av.CodecContext.create("h264", "r")
        folder.mkdir(exist_ok=True)
        frames = (frame for _, data in footage.packets for frame in decoder.decode(av.Packet(data)))
        for index, frame in enumerate(frames):
            cv2.imencode(".jpg", frame.to_ndarray(format="bgr24"), WEBCAM_JPEG)[1].tofile(folder / f"{index:03}.jpg")
        return folder

    def scene(self, shadow: bool) -> Path:
        """Writes the scene file and its model, and returns the scene file's path."""
        write_gltf(self.folder / "globe.gltf", (GLOBE,))
        path = self.folder / "scene.toml"
        lines = [f"floor = {FLOOR}", "[object.Globe]", 'model = "globe.gltf"', f"scale = {GLOBE_SIZE}"]
        path.write_text("\n".join([*lines, f"shadow = {json.dumps(shadow)}"]), encoding="utf-8")
        return path


def _film(lens: Lens, has_person: bool) -> list[tuple[bool, bytes]]:
    height = lens.height
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = lens.width, height, "yuv420p", Fraction(1, RATE)
    encoder.bit_rate = round(BITS_PER_PIXEL_SECOND * lens.width * height)
    encoder.options = {"preset": "superfast", "tune": "zerolatency", "profile": "baseline", "g": "30", "threads": "1"}
    room, noise, packets = [Item(build_room(), np.eye(4))], np.zeros((height, lens.width, 3), np.int16), []
    mannequin = Mannequin()
    with closing(Renderer()) as renderer:
        for index in range(LOOP_FRAMES):
            rgb = np.zeros((height, lens.width, 3), np.uint8)
            people = [mannequin.at(0.25 - 0.2 * math.cos(2 * math.pi * index / LOOP_FRAMES))] * has_person
            renderer.render(room + people, lens, camera_at(index), Environment()).blend_onto(rgb)
            cv2.randn(noise, np.zeros(3), np.full(3, NOISE_LEVELS))
            noisy = np.asarray(cv2.add(cv2.GaussianBlur(rgb, (0, 0), 0.7), noise, dtype=cv2.CV_8U), np.uint8)
            frame = av.VideoFrame.from_ndarray(noisy, format="rgb24")
            frame.pts = index
            packets += [(packet.is_keyframe, bytes(packet)) for packet in encoder.encode(frame)]
    return packets
