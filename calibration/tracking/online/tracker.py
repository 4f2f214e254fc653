"""The tracker's entry point: takes frames, and returns the camera's location in each."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.axes import UPRIGHT_FROM_WALL
from nreal_observer.calibration.geometry.lens import Lens, LensReading, lens_for_picture
from nreal_observer.calibration.geometry.pose import Pose, Vector
from nreal_observer.calibration.geometry.sensors import SensorSample
from nreal_observer.calibration.markers.board import Anchor, CharucoBoard, MarkerBoard, possible_prints
from nreal_observer.calibration.markers.detection import Detector
from nreal_observer.calibration.markers.marker_view import MarkerLayout
from nreal_observer.calibration.markers.pnp import Located, Location, NotLocated
from nreal_observer.calibration.markers.print_size import size_advice
from nreal_observer.calibration.room_map.keyframes import RoomKeyframe
from nreal_observer.calibration.tracking.backend.self_calibration import SelfCalibration
from nreal_observer.calibration.tracking.frontend.anchor_copies import is_the_original
from nreal_observer.calibration.tracking.frontend.gyroscope import GyroscopeFit
from nreal_observer.calibration.tracking.frontend.optical_flow import TrackingFrame
from nreal_observer.calibration.tracking.map.expected_error import CONTENT
from nreal_observer.calibration.tracking.map.marker_map import MarkerMap
from nreal_observer.calibration.tracking.map.projection import Intrinsics
from nreal_observer.calibration.tracking.online.fading import Fader
from nreal_observer.calibration.tracking.online.marker_places import MarkerPlaces
from nreal_observer.calibration.tracking.online.mirroring import MirrorCheck
from nreal_observer.calibration.tracking.online.mounting import AnchorMounting, Evidence
from nreal_observer.calibration.tracking.online.single_frame import SingleFrameLocator, why_not_located
from nreal_observer.calibration.tracking.online.slam import SlamPipeline, SlamResult
from nreal_observer.calibration.tracking.online.state import TrackingState
from nreal_observer.calibration.tracking.online.stretch_monitor import STRETCHED, StretchMonitor

SOLVING = (
    "No lens is known for this camera, so a typical lens is assumed while it is solved from the pictures. "
    "Walk a few steps round the anchor."
)
MIRRORED = (
    "The camera mirrors its picture, so it is flipped back. "
    "You can switch the mirroring off in the camera's own settings."
)
FOLLOWED_A_COPY = (
    "The anchor that was followed so far is a picture of it, as on a screen. The real one is followed now."
)
COMPARE_COPIES_EVERY_NS = 300 * MILLISECOND
FIRST_SIZE_CHECK_SECONDS, LONGEST_SIZE_CHECK_SECONDS = 0.2, 3.0
NEW_SECONDS = 10.0  # an anchor that has been followed for longer is given up only on clear evidence
FLAT = 0.9  # the least upward part of a marker's normal


class Tracker:
    """Locates one camera in each of its frames. It chooses the lens, runs the SLAM pipeline, and explains a failure.

    `note` receives messages for the user. With `raw`, each frame is solved alone by PnP on the board as given. With
    `lens_must_fit`, a lens for another shape of picture is an error; otherwise a typical lens replaces it.
    """

    def __init__(
        self,
        anchor: Anchor,
        reading: LensReading | None,
        note: Callable[[str], None],
        raw: bool = False,
        lens_must_fit: bool = True,
        name: str = "the camera",
        mounting: AnchorMounting | None = None,
    ) -> None:
        self.mounting = mounting or AnchorMounting()
        if isinstance(anchor, MarkerBoard) and anchor.is_on_wall is not None:
            self.mounting.decide(anchor.is_on_wall, Evidence.BOARD_FILE)
        self.rejections: list[str] = []  # for each time that all the poses so far proved wrong, the reason
        self._anchor = anchor
        self._name = name  # for the log
        self._lens_must_fit = lens_must_fit
        self._reading = reading
        self._note = note
        self._held_notes: list[str] | None = None
        self._raw = raw
        self._single_frame = SingleFrameLocator([Detector(layout) for layout in possible_prints(anchor)], note)
        self._first_lens: Lens | None = None
        self._calibration: SelfCalibration
        self._fader, self._mirror, self._stretch = Fader(), MirrorCheck(), StretchMonitor({})
        self._is_flat = _lies_flat(self._single_frame.detector.corners)
        self._rooms: list[Sequence[RoomKeyframe]] = (
            [anchor.room] if isinstance(anchor, MarkerBoard) and anchor.room else []
        )
        self._was_located, self._located_seconds = False, 0.0
        self._size_check_seconds = FIRST_SIZE_CHECK_SECONDS
        self._compared_ns = -COMPARE_COPIES_EVERY_NS
        self.places = MarkerPlaces()
        self._marker_counts: Counter[int] = Counter()
        self._last_ns: int | None = None
        self.slam: SlamPipeline | None = None  # made for the first frame
        self.last_result: SlamResult | None = None

    def use_lens(self, reading: LensReading | None) -> None:
        """Starts again with this lens, as after a change of camera or zoom. None means that the lens is unknown."""
        self._reading, self._first_lens = reading, None
        if self.slam:
            self.slam.inertial.forget_sensor()

    @property
    def state(self) -> TrackingState:
        """The state after the last frame. A `raw` tracker has no memory, so it stays INITIALIZING."""
        return self.slam.state if self.slam else TrackingState.INITIALIZING

    @property
    def learned_lens(self) -> Lens | None:
        """The lens solved from the pictures, once it can be trusted."""
        calibration = self.slam.calibration if self.slam and self._first_lens and not self.misfit else None
        return calibration.intrinsics.lens if calibration and calibration.is_trusted else None

    @property
    def is_on_wall(self) -> bool:
        return self._is_flat and self.mounting.is_on_wall

    @property
    def anchor_from_board(self) -> Pose:
        """Turns the board's own frame, in which the SLAM pipeline works, so that Y points up."""
        return UPRIGHT_FROM_WALL if self.is_on_wall else Pose()

    @property
    def content(self) -> Floats:
        """The point whose expected error is stated, in the board's frame."""
        return np.array(self.anchor_from_board.inverse().apply(CONTENT.tolist()))

    @property
    def is_mirrored(self) -> bool:
        return self._mirror.is_mirrored

    @property
    def misfit(self) -> str | None:
        """The reason why no lens fits the pictures, if that is so."""
        return STRETCHED if self._stretch.is_stretched else None

    @property
    def gyroscope_fit(self) -> GyroscopeFit | None:
        """The camera's delay and the gyroscope's bias, once the sensor's readings have matched the pictures."""
        return self.slam.inertial.gyroscope.fit if self.slam else None

    def marker_map(self) -> MarkerBoard | None:
        """Returns all mapped markers and the room map as a board, or None until the camera has been located."""
        if self.slam is None or not self.slam.has_been_located:
            return None
        corners, room = (
            dict(sorted(self.slam.markers.corners.items())),
            tuple(one.copy() for one in self.slam.room.keyframes),
        )
        return MarkerBoard(self._anchor.dictionary, corners, room=room, is_on_wall=self.is_on_wall)

    def marker_layout(self) -> MarkerLayout | None:
        """Returns where the mapped markers are now."""
        if self.slam is None:
            return None
        markers, lens = self.slam.markers, self.slam.calibration.intrinsics.lens
        return MarkerLayout(markers.corners, frozenset(markers.of_anchor), self.anchor_from_board, lens)

    def tripod_view(self) -> RoomKeyframe | None:
        """Returns the present view of a camera on a tripod that has seen the anchor, for `add_room` in a later run."""
        return self.slam.stationary_keyframe() if self.slam and self.slam.has_seen_anchor and not self.misfit else None

    def add_room(self, keyframes: Sequence[RoomKeyframe]) -> None:
        self._rooms.append(keyframes)
        if self.slam:
            self.slam.add_saved(keyframes)

    def unmapped_markers(self) -> list[int]:
        """Returns the markers that were seen often, but never with enough parallax while they lay still."""
        mapped = self.slam.markers.corners if self.slam else {}
        return sorted(marker for marker, count in self._marker_counts.items() if count >= 10 and marker not in mapped)

    @contextmanager
    def holding_notes(self) -> Iterator[None]:
        """Delays the notes on the markers and the lens, and drops those for which another cause is found later."""
        held = self._held_notes = []
        yield
        self._held_notes = None
        for text in held:
            self._slam_note(text)

    def track(
        self, rgb: Image, t_ns: int, sensors: Sequence[SensorSample] = (), heads: Sequence[Vector] = ()
    ) -> Location:
        """Locates one frame. `sensors` are the readings that have arrived since the last frame.

        `heads` are the places of known people in the anchor frame. The room map leaves them out.
        """
        lens = self._lens_for(rgb.shape[1], rgb.shape[0])
        gray = self._put_right(np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), dtype=np.uint8), lens)
        location = (
            self._single_frame.locate(gray, lens) if self._raw else self._by_slam(gray, lens, t_ns, sensors, heads)
        )
        self._was_located = isinstance(location, Located)
        if self.slam and self.last_result:
            seen, pose = (
                self.last_result.watched or self.last_result.fiducials,
                location.anchor_from_camera if isinstance(location, Located) else None,
            )
            self.places.on_frame(seen, self.slam.markers, self.slam.calibration.intrinsics.lens, pose)
        if not isinstance(location, Located):
            return location
        if self._is_flat and location.basis != "fading":
            self.mounting.on_located(self, location.anchor_from_camera, sensors, t_ns, markers=location.markers)
        pose = self.anchor_from_board @ location.anchor_from_camera
        return replace(location, anchor_from_camera=pose, is_mirrored=self.is_mirrored)

    def _put_right(self, gray: Image, lens: Lens) -> Image:
        right = self._mirror.put_right(gray)
        if not self._mirror.has_changed(right, self._single_frame.detector, lens, is_located=self._was_located):
            return right
        if self.slam:
            self.slam.reset(self.slam.calibration)
        if self._mirror.is_mirrored:
            self._note(MIRRORED)
        elif self._was_located and self.slam:
            self._note(FOLLOWED_A_COPY)
            self._restart(gray, "the anchor in view was a reflection of it")
        return self._mirror.put_right(gray)

    def _by_slam(
        self, gray: Image, lens: Lens, t_ns: int, sensors: Sequence[SensorSample], heads: Sequence[Vector]
    ) -> Location:
        if self._last_ns is not None and t_ns < self._last_ns - SECOND and self.slam:  # the camera's clock was reset
            self.slam.reset(self.slam.calibration)
        seconds = 0.0 if self._last_ns is None else max((t_ns - self._last_ns) / SECOND, 0.001)
        self._last_ns, frame = t_ns, TrackingFrame(gray)
        slam = self._slam_for(gray, lens)
        slam.errors.content = self.content
        slam.set_people([self.anchor_from_board.inverse() @ Pose(head) for head in heads])
        result = slam.process(frame, t_ns, seconds, sensors)
        if self._has_followed_a_copy(result, t_ns):
            self._note(FOLLOWED_A_COPY)
            slam = self._restart(gray, "the anchor in view was a picture of it, as on a screen")
            slam.start_on(result.copy)
            result = slam.process(frame, t_ns, seconds, sensors)
        elif result.is_keyframe and result.estimate:
            was_stretched = self._stretch.is_stretched
            self._stretch.on_keyframe(result.estimate.fit, result.fiducials, t_ns)
            if was_stretched and not self._stretch.is_stretched:
                result = (slam := self._restart(gray, STRETCHED)).process(frame, t_ns, seconds, sensors)
        self.last_result = result
        self._marker_counts.update(result.fiducials.markers)
        if self._stretch.is_stretched:
            return NotLocated(STRETCHED)
        if result.located:
            self._located_seconds += seconds
            self._check_print_size(slam)
            return self._fader.on_found(result.located, frame, seconds)
        if result.estimate:
            return NotLocated("one small marker does not show which way it tilts. Move closer, or show more markers")
        if fading := self._fader.on_lost(frame, slam.twist, seconds, slam.inertial.turn):
            return fading
        seen = set(result.fiducials.markers)
        known = seen & set(slam.markers.corners)
        return NotLocated(why_not_located(gray, bool(known), sorted(seen - known)))

    def _check_print_size(self, slam: SlamPipeline) -> None:
        if self._located_seconds >= self._size_check_seconds:
            self._size_check_seconds += min(self._size_check_seconds, LONGEST_SIZE_CHECK_SECONDS)
            if advice := size_advice(self._anchor, slam.markers.corners):
                self._size_check_seconds = math.inf
                self._note(advice)

    def _has_followed_a_copy(self, result: SlamResult, t_ns: int) -> bool:
        """Compares two anchors that are in view together. That is slow, so it is done now and then."""
        if len(result.copy.markers) < 2 or abs(t_ns - self._compared_ns) < COMPARE_COPIES_EVERY_NS:
            return False
        self._compared_ns, lens = t_ns, self._first_lens
        assert lens
        zooms = (1.0,) if self._reading else (0.7, 0.85, 1.0, 1.2, 1.45)
        lenses = [replace(lens, fx=zoom * lens.fx, fy=zoom * lens.fy) for zoom in zooms]
        lenses += [result.calibration.intrinsics.lens] if result.calibration.has_fitted else []
        is_new = self._located_seconds < NEW_SECONDS
        return is_the_original(result.copy, result.fiducials, self._single_frame.detector.corners, lenses, is_new)

    def _restart(self, gray: Image, reason: str) -> SlamPipeline:
        """Forgets all that was learned from the frames so far, which were wrong for this reason."""
        self.rejections.append(reason)
        if self._held_notes:
            self._held_notes.clear()
        self.slam = self._first_lens = None
        self.mounting.forget_guess()
        self._marker_counts.clear()
        self.places = MarkerPlaces()
        return self._slam_for(gray, self._lens_for(gray.shape[1], gray.shape[0]))

    def _slam_for(self, gray: Image, lens: Lens) -> SlamPipeline:
        """Returns the SLAM pipeline. Until the board has been seen, another of its layouts may replace it."""
        slam = self.slam
        if slam and (slam.has_seen_anchor or not self._single_frame.has_other_layouts):
            return slam
        if self._single_frame.has_other_layouts:
            self._single_frame.locate(gray, lens)
        detector = self._single_frame.detector
        if slam is None or slam.detector is not detector:
            loose = frozenset() if isinstance(self._anchor, CharucoBoard) else self._anchor.loose
            chess_corners = detector.charuco.points if detector.charuco else np.zeros((0, 3))
            markers, self._stretch = MarkerMap(detector.corners, loose, chess_corners), StretchMonitor(detector.corners)
            slam = self.slam = SlamPipeline(detector, markers, self._calibration, self._slam_note, self._name)
            for room in self._rooms:
                slam.add_saved(room)
        return slam

    def _slam_note(self, text: str) -> None:
        if not self._stretch.is_stretched:  # or it would blame the markers or the lens
            (self._note if self._held_notes is None else self._held_notes.append)(text)

    def _lens_for(self, width: int, height: int) -> Lens:
        if self._first_lens is None or (self._first_lens.width, self._first_lens.height) != (width, height):
            self._calibration = self._initial_calibration(width, height)
            self._first_lens = self._calibration.intrinsics.lens
            self._fader.reset()
            if self.slam:
                self.slam.reset(self._calibration)
        return self._first_lens

    def _initial_calibration(self, width: int, height: int) -> SelfCalibration:
        if learned := self.learned_lens:
            with suppress(UserError):  # a picture of another shape is another crop, so the solved lens does not apply
                lens, _ = lens_for_picture(LensReading.of(learned, "the solved lens"), width, height)
                return SelfCalibration(Intrinsics(lens), is_given=False)
        saved = (keyframe.lens for room in self._rooms for keyframe in reversed(room))
        if self._reading is None and (guess := next((one for one in saved if one.has_shape_of(width, height)), None)):
            return SelfCalibration(Intrinsics(guess.resized(width, height)), is_given=False)  # likely the same camera
        is_given = self._reading is not None
        try:
            lens, assumption = lens_for_picture(self._reading, width, height)
        except UserError as error:
            if self._lens_must_fit:
                raise
            meanwhile = "a typical lens is assumed" if self._raw else "a typical lens is assumed, and then solved"
            lens, assumption, is_given = Lens.typical(width, height), f"{error} Until then, {meanwhile}.", False
        if assumption:
            self._note(assumption if self._reading or self._raw else SOLVING)
        return SelfCalibration(Intrinsics(lens), is_given)


def _lies_flat(corners: dict[int, Floats]) -> bool:
    """Whether a board has a marker that lies face up. A board file with none has placed its markers on walls itself."""
    normals = (np.cross(quad[3] - quad[0], quad[1] - quad[0]) for quad in corners.values())
    return any(normal[1] > FLAT * np.linalg.norm(normal) for normal in normals)
