"""Measures the person matte's accuracy and CPU time, on generated footage through H.264, or on real clips."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.workspace import one_opencv_thread
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.learned.live import LiveFinder
from nreal_observer.bridge.matte.learned.models import PoseModels
from nreal_observer.bridge.matte.model_store import LITE
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.matte.video_masks import video_masks
from nreal_observer.bridge.scene.matte_style import MatteStyle
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.media.frames import CameraFrame
from support.wearer import FRAME_NS, Person, Room, alpha_of, iou

HD = (1280, 720)
EMPTY_FRAMES, FRAMES = 15, 75
REAL_FPS = 24


@dataclass
class Case:
    """The room, the person's clothes and the matte's style for one measurement."""

    room: Room
    style: MatteStyle = field(default_factory=MatteStyle)
    has_models: bool = False
    flicker: float = 0.0  # the amplitude of the exposure's swing, as a fraction
    clothes: dict[str, tuple[int, int, int]] = field(default_factory=dict)


CASES = {
    "models alone": Case(Room(HD), MatteStyle("model"), has_models=True),
    "models and learned room": Case(Room(HD), has_models=True),
    "learned room, 720p": Case(Room(HD)),
    "learned room, 1080p": Case(Room((1920, 1080))),
    "exposure swinging by 30%": Case(Room(HD), flicker=0.3),
    "strongly patterned room": Case(Room(HD, grain=45)),
    "grey clothes in a grey room": Case(
        Room(HD, plain=(150, 150, 150), shadow=0.85), clothes={"shirt": (75, 75, 75), "trousers": (100, 100, 100)}
    ),
    "green screen": Case(Room(HD, plain=(30, 170, 70)), MatteStyle("chroma")),
    "body shape": Case(Room(HD), MatteStyle("body")),
}


def footage(case: Case) -> Iterator[tuple[list[Person], np.ndarray, np.ndarray]]:
    """Yields each frame's people, picture and true labels. One person walks toward the camera and raises their arms."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height = case.room.size
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 30)
    encoder.options = {"crf": "23", "preset": "veryfast", "tune": "zerolatency", "g": "30"}
    for frame in range(FRAMES):
        step = frame - EMPTY_FRAMES
        people = [Person(-1 + 0.03 * step, -0.5 + 0.015 * step, 0.2 + 0.02 * step, **case.clothes)] * (step >= 0)
        rgb, labels = case.room.shoot(people, frame, 1 + case.flicker * np.sin(frame / 8))
        video_frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
        video_frame.pts = frame
        (packet,) = encoder.encode(video_frame)
        yield people, decoder.decode(packet)[0].to_ndarray(format="rgb24"), labels


def measure(name: str, case: Case) -> None:
    """Prints one case's results twice: with the person's depth taken from their head pose, and from their feet."""
    whole = Rectangle(0, 0, *case.room.size)
    finders = {depth: LiveFinder(PoseModels.load(LITE)) if case.has_models else None for depth in ("head", "feet")}
    runs = {
        depth: (PersonMatte(case.style, print, finder), list[tuple[float, float, float]]())
        for depth, finder in finders.items()
    }
    for frame, (people, rgb, labels) in enumerate(footage(case)):
        for depth, (matte, rows) in runs.items():
            heads = [person.head for person in people if depth == "head"]
            started = time.process_time()
            cutouts = matte.cutouts(rgb, frame * FRAME_NS, case.room.located, heads, 0, whole)
            spent = time.process_time() - started
            if people:
                depth_error = abs(cutouts[0].standing_at[2] - people[0].z) if cutouts else np.nan
                rows.append((iou(alpha_of(cutouts, case.room.size) > 127, labels > 0), depth_error, spent))
    for depth, (_, rows) in runs.items():
        ious, depth_errors, seconds = np.transpose(rows)
        print(
            f"{name}, depth from the {depth}: IoU {ious.mean():.3f}, worst frame {ious.min():.3f}, "
            f"depth within {100 * depth_errors.max():.0f} cm, {1000 * seconds.mean():.1f} ms"
        )


def measure_real(folder: Path, is_live: bool) -> list[float]:
    """Prints how the `matte` command's masks for one clip match its true ones, and returns each frame's IoU."""
    paths = sorted(folder.glob("*.jpg"))
    pictures = (np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), np.uint8) for path in paths)
    frames = [CameraFrame(rgb, index * SECOND // REAL_FPS) for index, rgb in enumerate(pictures)]
    truths = [np.asarray(cv2.imread(str(path.with_suffix(".png")), cv2.IMREAD_GRAYSCALE)) > 0 for path in paths]
    started = time.process_time()
    masks = list(video_masks(frames.copy, print, is_live=is_live))
    spent_ms = 1000 * (time.process_time() - started) / len(masks)
    ious = [iou(mask > 127, truth) for mask, truth in zip(masks, truths, strict=True)]
    print(f"{folder.name}, {'live' if is_live else 'render'}: {_summary(ious)}, {spent_ms:.0f} ms", flush=True)
    return ious


def _summary(ious: list[float]) -> str:
    return f"{len(ious)} frames, IoU {np.mean(ious):.3f}, 5th percentile {np.percentile(ious, 5):.3f}"


@one_opencv_thread()
def run(real_clips: list[Path]) -> None:
    if real_clips:
        for is_live in (True, False):
            print(f"All: {_summary([each for folder in real_clips for each in measure_real(folder, is_live)])}")
        return
    for name, case in CASES.items():
        measure(name, case)
