"""Measures people's outlines in generated footage that has been through H.264, and what finding them costs."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from nreal_observer.bridge.matte.style import MatteStyle
from nreal_observer.bridge.matte.wearers import Wearers
from nreal_observer.bridge.render.layer import Rectangle
from support.wearer import FRAME_NS, Person, Room, alpha_of, iou

HD = (1280, 720)
EMPTY_FRAMES, FRAMES = 15, 75


@dataclass
class Case:
    room: Room
    style: MatteStyle = field(default_factory=MatteStyle)
    flicker: float = 0.0  # of the exposure
    looks: dict[str, tuple[int, int, int]] = field(default_factory=dict)


CASES = {
    "learned room, 720p": Case(Room(HD)),
    "learned room, 1080p": Case(Room((1920, 1080))),
    "exposure swinging by 30%": Case(Room(HD), flicker=0.3),
    "strongly patterned room": Case(Room(HD, grain=45)),
    "grey clothes in a grey room": Case(
        Room(HD, plain=(150, 150, 150), shadow=0.85), looks={"shirt": (75, 75, 75), "trousers": (100, 100, 100)}
    ),
    "green screen": Case(Room(HD, plain=(30, 170, 70)), MatteStyle("chroma")),
    "body shape": Case(Room(HD), MatteStyle("body")),
}


def footage(case: Case) -> Iterator[tuple[list[Person], np.ndarray, np.ndarray]]:
    """Someone walks toward the camera and across, raising their arms."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height = case.room.size
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 30)
    encoder.options = {"crf": "23", "preset": "veryfast", "tune": "zerolatency", "g": "30"}
    for frame in range(FRAMES):
        step = frame - EMPTY_FRAMES
        people = [Person(-1 + 0.03 * step, -0.5 + 0.015 * step, 0.2 + 0.02 * step, **case.looks)] * (step >= 0)
        rgb, labels = case.room.shoot(people, frame, 1 + case.flicker * np.sin(frame / 8))
        picture = av.VideoFrame.from_ndarray(rgb, format="rgb24")
        picture.pts = frame
        (packet,) = encoder.encode(picture)
        yield people, decoder.decode(packet)[0].to_ndarray(format="rgb24"), labels


def measure(name: str, case: Case) -> None:
    whole = Rectangle(0, 0, *case.room.size)
    runs = {depth: (Wearers(case.style, print), list[tuple[float, float, float]]()) for depth in ("head", "feet")}
    for frame, (people, rgb, labels) in enumerate(footage(case)):
        for depth, (wearers, rows) in runs.items():
            heads = [person.head for person in people if depth == "head"]
            started = time.thread_time()
            cutouts = wearers.cutouts(rgb, frame * FRAME_NS, case.room.located, heads, 0, whole)
            spent = time.thread_time() - started
            if people:
                miss = abs(cutouts[0].standing_at[2] - people[0].z) if cutouts else np.nan
                rows.append((iou(alpha_of(cutouts, case.room.size) > 127, labels > 0), miss, spent))
    for depth, (_, rows) in runs.items():
        overlaps, misses, seconds = np.transpose(rows)
        print(
            f"{name}, depth from the {depth}: IoU {overlaps.mean():.3f}, worst frame {overlaps.min():.3f}, "
            f"depth within {100 * misses.max():.0f} cm, {1000 * seconds.mean():.1f} ms"
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for name, case in CASES.items():
        measure(name, case)
