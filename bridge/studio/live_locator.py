"""Locates a live camera, and looks after what belongs to that: its calibrations, and its poses in the take."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

from nreal_observer.bridge.ipc.events import CalibrationStatus, MeasuredAlignment
from nreal_observer.bridge.studio.calibrating import Calibration, DelayCalibration, LensCalibration
from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.bridge.studio.camera_stats import CameraStats
from nreal_observer.bridge.studio.tripod_memory import TripodMemory
from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take.records import LensUsed, Tracked
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.upright import PictureFlip
from nreal_observer.calibration.lens_files.writer import write_lens
from nreal_observer.calibration.markers.board import MarkerBoard
from nreal_observer.calibration.markers.board_writer import write_board
from nreal_observer.calibration.markers.marker_view import MarkerView
from nreal_observer.calibration.markers.pnp import Located, Location, NotLocated
from nreal_observer.calibration.tracking.online.mounting import Evidence
from nreal_observer.calibration.tracking.online.tracker import Tracker
from nreal_observer.calibration.xr.fusion import XrFusion
from nreal_observer.devices.media.frames import CameraFrame

TRACKER_WAIT_S = 0.3  # a take is closed without its marker map if the tracker is busy for longer
NO_REAL_CAMERA = NotLocated("there is only the wearer's view")


class LiveLocator:
    """The studio's `CameraLocator`. It gives each frame to the tracker, and to a calibration if one is running.

    The recording controller calls `attach_take` and `detach_take`. The other methods belong to the tracking thread.
    """

    def __init__(
        self,
        camera: int,
        tracker: Tracker | None,
        profile: CameraProfile,
        tripod: TripodMemory,
        world: WorldState,
        warn: Callable[[str], None],
    ) -> None:
        self.stats = CameraStats()
        self.is_tracking = tracker is not None  # false for the blank camera behind the wearer's view
        self.calibration_state: tuple[CalibrationStatus | None, MeasuredAlignment | None] = (None, None)
        self._camera = camera
        self._tracker = tracker
        self._fusion = XrFusion()
        self._tracker_lock = threading.Lock()
        self._profile = profile
        self._tripod = tripod
        self._world = world
        self._heads = WorldPredictor(world)
        self._warn = warn
        self._calibration: Calibration | None = None
        self._take: TakeWriter | None = None
        self._lens: LensUsed | None = None

    @property
    def lens(self) -> Lens | None:
        """The lens of the newest frame, if it was located or its lens is known. Any thread may ask."""
        return used.lens if (used := self._lens) else None

    def locate(self, frame: CameraFrame) -> Location:
        profile, device = self._profile, self._profile.device
        with self._tracker_lock:
            profile.set_crop(frame.crop)
            profile.before_tracking(frame.view, frame.size, frame.lens)
            location = self._track(self._tracker, frame) if self._tracker else NO_REAL_CAMERA
        location = self._fusion.locate(frame.t_ns, location, frame.xr_pose, frame.lens)
        profile.after_tracking(frame.t_ns, is_recording=self._take is not None)
        if device not in (None, profile.device):  # a calibration belongs to the camera that it began with
            self._calibration = None
        if self._calibration:
            flip = PictureFlip(is_mirrored=bool(self._tracker and self._tracker.is_mirrored))
            self._calibration.add(replace(frame, pixels=flip.applied_to(frame.rgb)), location)
        warning = self.stats.count(location, frame, time.perf_counter_ns())
        if warning and self._tracker and not (self._calibration and self._calibration.is_collecting):
            self._warn(warning)
        self._log_location(frame, location)
        return location

    def markers_in(self, frame: CameraFrame, location: Location) -> MarkerView | None:
        layout = self._tracker.marker_layout() if self._tracker else None
        return layout.view(location, self._tracker.places.in_camera, frame.size) if layout and self._tracker else None

    def calibrate(self, kind: Literal["lens", "delay"] | None, headset: str | None) -> None:
        """Starts a calibration in place of any other. With no `kind`, it only cancels."""
        if kind == "lens":
            self._calibration = LensCalibration(self._profile)
        else:
            self._calibration = DelayCalibration(self._profile, self._world, headset) if kind else None
        self.poll_calibration()

    def poll_calibration(self) -> None:
        """Moves a calibration on to its next state, which may apply its result."""
        with self._tracker_lock:
            calibration = self._calibration
            self.calibration_state = (calibration.status(), calibration.alignment) if calibration else (None, None)

    def marker_map(self) -> MarkerBoard | None:
        return self._tracker.marker_map() if self._tracker else None

    def attach_take(self, take: TakeWriter) -> None:
        self._take = take
        if self._lens:
            take.log(self._lens)

    def detach_take(self) -> None:
        """Stores the lens and the marker map in the take, as files for the user. `render` needs neither."""
        take, self._take = self._take, None
        if take and self._lens and self._lens.is_known:
            write = partial(write_lens, take.folder / names.lens_name(self._camera), self._lens.lens)
            take.write_file("lens file", write, is_checked=False)
        if take and self._tracker_lock.acquire(timeout=TRACKER_WAIT_S):
            try:
                board = self.marker_map()
            finally:
                self._tracker_lock.release()
            if board:
                write = partial(write_board, take.folder / names.map_name(self._camera), board)
                take.write_file("marker map", write, is_checked=False)

    def _track(self, tracker: Tracker, frame: CameraFrame) -> Location:
        if self._world.is_anchor_on_wall is not None:
            tracker.mounting.decide(self._world.is_anchor_on_wall, Evidence.HEADSET)
        self._tripod.before_tracking(frame.view)
        heads = self._heads.head_positions(frame.t_ns - self._profile.delay_ns)
        location = tracker.track(frame.rgb, frame.t_ns, frame.sensors, heads)
        self._tripod.after_tracking(frame.view, frame.t_ns)
        return location

    def _log_location(self, frame: CameraFrame, location: Location) -> None:
        # The lens is logged even if the frame is not located, as `render` may be given the right board.
        lens = location.lens if isinstance(location, Located) else self._profile.known_lens
        t_ns, last = frame.t_ns, self._lens
        used = LensUsed(t_ns, self._camera, lens, self._profile.is_lens_known, frame.view, frame.crop) if lens else None
        is_new = last is None or last.earlier_by(last.t_ns - t_ns) != used
        if is_new:
            self._lens = used
        if (take := self._take) is None:
            return
        if used and is_new:
            take.log(used)
        elif is_new and last and last.view != frame.view:  # or `render` would go on with the last view's lens
            take.log(LensUsed(t_ns, self._camera, Lens.typical(*frame.size), False, frame.view, frame.crop))
        if isinstance(location, Located):
            pose, is_on_wall = location.anchor_from_camera, bool(self._tracker and self._tracker.is_on_wall)
            take.log(
                Tracked(t_ns, self._camera, pose, location.basis, location.opacity, location.is_mirrored, is_on_wall)
            )
        else:
            take.log(Tracked(t_ns, self._camera, None, location.reason))
