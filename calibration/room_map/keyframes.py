"""The room map: a bounded set of keyframes that outlast the sliding window, so that landmarks can be found again."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Image
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.geometry.lens import Lens

MAX_KEYFRAMES = 120
MIN_LANDMARKS = 12
MIN_OVERLAP = 0.3  # the share of a picture that a keyframe must show, to be worth a search
MAX_PARALLAX = 0.4  # the distance between two cameras over that of the scene. Beyond it, patches look too different
NOVEL_OVERLAP, NOVEL_PARALLAX = 0.75, 0.15  # a view is new if no keyframe is as close to it as this
MAX_MISSES = 4  # a keyframe that failed so often in a row no longer stands for its part of the room
ORB_FEATURES = 300

ROOM_LANDMARK = np.dtype(
    [
        ("id", "<i8"),
        ("pixel", "<f4", 2),  # in the keyframe's small picture
        ("ray", "<f4", 3),  # a unit vector in the keyframe's camera axes, with the rolling shutter taken out
        ("inverse_depth", "<f4"),
        ("sigma", "<f4"),  # of the inverse depth
        ("score", "<i4"),  # rises when it is found again, and falls when it is missing or has moved
    ]
)


@dataclass(frozen=True)
class Descriptors:
    """ORB keypoints of a small picture, by which a place is recognised when there is no pose to start from."""

    pixels: Floats
    bits: Image

    @staticmethod
    def of(picture: Image, count: int = ORB_FEATURES) -> "Descriptors":
        orb = cv2.ORB.create(count, scaleFactor=1.3, nlevels=3, edgeThreshold=16, fastThreshold=8)
        keypoints, bits = orb.detectAndCompute(picture, None) if min(picture.shape) > 64 else ((), None)
        pixels = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
        return Descriptors(pixels, np.asarray(bits if len(pixels) else np.zeros((0, 32)), np.uint8))


@dataclass(eq=False)
class RoomKeyframe:
    """A small picture with its pose. Its landmarks are stored relative to it, so they move with it."""

    pose: CameraPose
    lens: Lens  # for the picture at its full size
    picture: Image  # as `TrackingFrame.small`
    landmarks: np.ndarray  # of ROOM_LANDMARK
    error: float  # the expected error of content at this pose, in radians
    is_anchored: bool = False  # the anchor was in view
    is_saved: bool = False  # it comes from an earlier run
    misses: int = 0  # searches in a row that found nothing

    @cached_property
    def descriptors(self) -> Descriptors:
        return Descriptors.of(self.picture)

    @property
    def distance(self) -> float:
        inverse_depth = np.sort(self.landmarks["inverse_depth"])
        return 1 / float(inverse_depth[len(inverse_depth) // 2])

    def copy(self) -> "RoomKeyframe":
        return replace(self, landmarks=self.landmarks.copy())

    def keep(self, which: Flags) -> None:
        self.landmarks = self.landmarks[which]


@dataclass
class RoomMap:
    """The keyframes of the room, oldest first."""

    keyframes: list[RoomKeyframe] = field(default_factory=list)
    # Saved keyframes that no frame has shown yet. The anchor may have been moved since, so their poses are in doubt.
    unregistered: list[RoomKeyframe] = field(default_factory=list)

    def register(self, correction: tuple[CameraPose, CameraPose] | None = None) -> None:
        """Puts the saved keyframes to use. A `correction` moves them all, as from its first pose to its second."""
        saved, self.unregistered = self.unregistered, []
        for keyframe in saved:
            keyframe.pose = keyframe.pose.moved_with(*correction) if correction else keyframe.pose
            self.add(keyframe)

    def unregister(self) -> None:
        self.unregistered += [keyframe for keyframe in self.keyframes if keyframe.is_saved]
        self.discard(self.unregistered)

    def add_saved(self, keyframes: list[RoomKeyframe], first_id: int) -> int:
        """Adds saved keyframes, and numbers their landmarks from `first_id` on. Returns the next free id."""
        ids = np.unique(np.concatenate([np.zeros(0, np.int64), *(one.landmarks["id"] for one in keyframes)]))
        for keyframe in keyframes:
            keyframe.is_saved = True
            keyframe.landmarks["id"] = first_id + ids.searchsorted(keyframe.landmarks["id"])
        self.unregistered += keyframes
        return first_id + len(ids)

    def is_novel(self, pose: CameraPose, lens: Lens) -> bool:
        """Whether no usable keyframe shows nearly this view."""
        _, overlap, parallax = self._compared_with(pose, lens)
        is_usable = np.array([keyframe.misses < MAX_MISSES for keyframe in self.keyframes], bool)
        return not (is_usable & (overlap > NOVEL_OVERLAP) & (parallax < NOVEL_PARALLAX)).any()

    def showing(self, pose: CameraPose, lens: Lens) -> list[RoomKeyframe]:
        """Returns the keyframes that look at what this view looks at, from near it."""
        _, overlap, parallax = self._compared_with(pose, lens)
        return list(compress(self.keyframes, (overlap > MIN_OVERLAP) & (parallax < MAX_PARALLAX)))

    def best_for(self, pose: CameraPose, lens: Lens, count: int) -> list[RoomKeyframe]:
        """Returns the keyframes to search for in this view: those with the least error that together cover it."""
        shifts, overlap, parallax = self._compared_with(pose, lens)
        doubt = np.array([keyframe.error * (1 + keyframe.misses) for keyframe in self.keyframes])
        scores = np.where(overlap > MIN_OVERLAP, overlap * (1 - (parallax / MAX_PARALLAX) ** 2) / doubt, 0)
        chosen: list[RoomKeyframe] = []
        while len(chosen) < count and scores.max(initial=0) > 0:
            chosen.append(self.keyframes[best := int(scores.argmax())])
            scores *= 1 - (1 - np.abs(shifts - shifts[best])).clip(0).prod(axis=1) ** 2
        return chosen

    def add(self, keyframe: RoomKeyframe) -> None:
        """Adds a keyframe. A full map first loses one that fails, or else the worse of its two most similar ones."""
        if len(self.keyframes) >= MAX_KEYFRAMES:
            worst = max(self.keyframes, key=lambda one: one.misses)
            self.keyframes.remove(worst if worst.misses >= MAX_MISSES else self._most_redundant())
        self.keyframes.append(keyframe)

    def discard(self, unwanted: list[RoomKeyframe]) -> None:
        self.keyframes = [keyframe for keyframe in self.keyframes if keyframe not in unwanted]

    def _compared_with(self, pose: CameraPose, lens: Lens) -> tuple[Floats, Floats, Floats]:
        """Returns where the middle of each keyframe lies, in picture sizes, and its overlap and parallax."""
        centres, middles, distances = self._geometry()
        seen = (middles - pose.centre) @ pose.axes.T
        shifts = seen[:, :2] / np.maximum(seen[:, 2:], 1e-6) * (lens.fx / lens.width, lens.fy / lens.height)
        zoom = np.array([keyframe.lens.fx / keyframe.lens.width for keyframe in self.keyframes]) * lens.width / lens.fx
        overlap = (1 - np.abs(shifts)).clip(0).prod(axis=1) * np.minimum(zoom, 1 / zoom)
        return shifts, overlap, np.linalg.norm(centres - pose.centre, axis=1) / distances

    def _geometry(self) -> tuple[Floats, Floats, Floats]:
        """Returns each keyframe's centre, the point in the middle of its view, and the distance between the two."""
        rows = np.array([(*one.pose.centre, *one.pose.axes[2], one.distance) for one in self.keyframes]).reshape(-1, 7)
        return rows[:, :3], rows[:, :3] + rows[:, 3:6] * rows[:, 6:], rows[:, 6]

    def _most_redundant(self) -> RoomKeyframe:
        centres, middles, distances = self._geometry()
        places = np.hstack([centres, middles])
        apart = np.linalg.norm(places[:, None] - places, axis=2) / distances
        np.fill_diagonal(apart, np.inf)
        pair = (self.keyframes[int(index)] for index in np.unravel_index(apart.argmin(), apart.shape))
        return max(pair, key=lambda keyframe: keyframe.error)
